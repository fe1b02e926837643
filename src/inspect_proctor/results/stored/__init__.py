"""The records that a run stores: its manifest, its journal and its reviews."""
