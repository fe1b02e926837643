"""Searches a repository for what a vault keeps secret, as `proctor vault check`.

Start with `check.py`. It goes through what `repository.py` lists, and asks `find_secrets.py` and
`find_keys.py` what each file holds.
"""
