"""From overrides and YAML to validated points. All use of Hydra is here."""
