"""What the tests share: requests, small model folders, a recording engine and a running proxy."""
