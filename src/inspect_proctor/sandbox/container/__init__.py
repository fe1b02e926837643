"""The back end that guards another provider's sandbox, such as a Docker container."""
