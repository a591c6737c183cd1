"""The names that people type for independent learners stand for the right agents."""

import pytest

import covey.agents
from covey.agents import registry
from tests.cli.commands import call, refusal
from tests.sweeps.test_grid import planned


@pytest.mark.parametrize(
    ("preset", "settings"),
    [
        ("ippo", {"policy_update": "ppo", "critic": "decentralised", "agent_identity": True}),
        ("ia2c", {"policy_update": "vpg", "critic": "decentralised", "n_step": 5}),
        ("iddpg", {"critic": "decentralised", "atoms": 1, "twin_critics": False}),
        ("itd3", {"critic": "decentralised", "atoms": 1, "twin_critics": True}),
        ("isac", {"critic": "decentralised", "target_entropy": -1}),
        ("dqn", {"double_q": True, "final_epsilon": 0.05}),
    ],
)
def test_a_preset_is_an_agent_that_learns_on_its_own(preset, settings):
    builder = getattr(covey.agents, preset).Builder()
    assert type(builder) is registry.builder_type(preset)
    assert type(builder.config) is registry.config_type(preset)
    assert {name: getattr(builder.config, name) for name in settings} == settings
    assert not builder.has_team_critic and not builder.needs_state


def test_a_run_is_stored_under_its_agents_own_name_and_its_config_serves_either(tmp_path):
    flags = "--env=matching", "--steps=20", "--set=final_episodes=1"
    assert call("train", "ia2c", *flags, f"--out={tmp_path / 'a'}")[0] == 0
    config = tmp_path / "a/config.toml"
    assert 'agent = "a2c"' in config.read_text().splitlines()
    assert "holds the settings of a2c, not ippo" in refusal("train", "ippo", f"--config={config}")
    assert "steps" in refusal("train", "ia2c", f"--config={config}", "--steps=0")


def test_a_sweep_takes_a_preset_with_a_table_of_its_own(tmp_path):
    text = 'agents = ["ippo"]\nenvs = ["recall"]\nseeds = 1\n[ippo]\nclip_range = 0.1\n[dqn]\n'
    (tmp_path / "a.toml").write_text(text)
    ((folder, values),) = planned(tmp_path / "a.toml").items()
    assert (folder, values["agent"], values["clip_range"]) == ("recall/ippo/seed-0", "ppo", 0.1)


def test_they_are_listed_and_a_slip_in_one_is_mended():
    assert "itd3   is td3" in call("list")[1]
    assert "mean 'iddpg'" in refusal("train", "idddpg", "--env=spread")
