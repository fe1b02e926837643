"""This package makes the sandboxes that trials run in. It does not import Inspect.

There are two back ends: Proctor's own, which uses Linux namespaces, and a wrapper around another
provider's container. The guards use both through the `Sandbox` protocol.
"""
