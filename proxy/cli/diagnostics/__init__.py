"""`vlm-proxy doctor`. `examination.py` lists the checks in order.

Every probe takes the way of a client's request, which is what steers it around the faults of old releases.
"""
