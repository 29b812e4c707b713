"""What happens to an answer on its way back. Pure and incremental: a plain reply is a stream of one piece."""
