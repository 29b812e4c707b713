"""Requests like those of real users, generated from a seed or rebuilt from a client's source."""
