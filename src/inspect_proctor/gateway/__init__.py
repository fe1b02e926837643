"""This package is the gateway, which is a trial's only way to the network.

Start reading at `Gateway.fetch`, which takes one request through every check.
"""
