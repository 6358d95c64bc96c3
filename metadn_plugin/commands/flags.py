"""Settings from the flags that several commands share."""

from argparse import Namespace

from metadn_plugin.core.adaptation import AdaptSettings


def adapt_settings(arguments: Namespace) -> AdaptSettings:
    return AdaptSettings(steps=arguments.steps, effort=arguments.effort, seed=arguments.seed)
