"""An app's config: B4's keys, their defaults, and errors that name the key."""

from b4tui.core.config.model import Config
from b4tui.core.config.parse import ConfigError, parse_config, permissions_mode

__all__ = ["Config", "ConfigError", "parse_config", "permissions_mode"]
