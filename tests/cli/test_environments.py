"""Staging and production are two environments in samconfig.toml."""

import tomllib
from pathlib import Path

import typer

from driplet.cli.app import app
from tests.deploy.template import ROOT


def commands(group):
    for command in group.commands.values():
        yield from commands(command) if hasattr(command, "commands") else [command]


def test_every_command_that_names_a_stack_takes_an_environment():
    options = {
        command.name: {option for parameter in command.params for option in parameter.opts}
        for command in commands(typer.main.get_command(app))
    }
    with_stack = {name for name in options if "--stack" in options[name]}
    assert {name for name in options if "--config-env" in options[name]} == with_stack
    assert with_stack >= {"connect", "doctor", "failed", "forget", "set", "list", "get", "unset"}


def test_each_environment_has_its_own_settings_and_advice_stays_in_it(owner):
    with Path("samconfig.toml").open("a") as config:
        config.write(f'\n[staging.deploy.parameters]\nstack_name = "{owner.name}-staging"\n')
    owner.store(LLM_MODEL="large")
    _, output = owner.run("secrets", "set", "LLM_MODEL", "--config-env=staging", typed="small\n")
    assert "`driplet doctor --config-env staging`" in output
    assert owner.run("secrets", "get", "LLM_MODEL", "--config-env=staging") == (0, "small\n")
    assert owner.run("secrets", "get", "LLM_MODEL") == (0, "large\n")
    code, output = owner.run("failed", "--config-env=staging")
    assert (code, "`make deploy CONFIG_ENV=staging`" in output) == (1, True)


def test_a_mistyped_environment_never_falls_back_on_the_default_one(owner):
    code, output = owner.run("secrets", "list", "--config-env", "stagign")
    assert code == 1
    assert "no environment 'stagign' (it has: default)" in output


def test_the_version_is_the_packages(owner):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert owner.run("--version") == (0, f"driplet {version}\n")
