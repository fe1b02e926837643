"""Presents a trial's sandbox to Inspect, whichever back end made it."""
