"""Reads Inspect's logs without Inspect, which takes seconds to import."""
