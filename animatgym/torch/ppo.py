"""A `Network` as the actor of sb3-contrib's RecurrentPPO. It needs the extra `sb3`."""

from __future__ import annotations

import inspect
from importlib.util import find_spec
from typing import Any

if find_spec("sb3_contrib") is None:
    raise ImportError('animatgym.torch.ppo needs sb3-contrib: pip install "animatgym[sb3]"')

import torch
from gymnasium import spaces
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.common.vec_env import VecEnvWrapper, VecNormalize
from torch import Tensor, nn
from torch.nn.functional import pad

from animatgym.controllers import Controller
from animatgym.torch.network import Network

States = tuple[Tensor, Tensor]


class _Actor(nn.Module):
    """A network in an LSTM's place. Its state is the first columns of the LSTM's hidden state."""

    num_layers = 1

    def __init__(self, network: Network, hidden_size: int) -> None:
        super().__init__()
        self.network = network
        self.hidden_size = hidden_size

    def forward(self, features: Tensor, states: States, starts: Tensor) -> tuple[Tensor, States]:
        """`features` and `starts` are (steps, episodes, ...)."""
        network = self.network
        hidden, cell = states
        observations = features.reshape(*starts.shape, *network.observations.shape)
        state = hidden[0, :, : network.state_size]
        actions, state = network.unroll(observations, state, starts, clip=False)
        hidden = pad(state, (0, self.hidden_size - network.state_size)).unsqueeze(0)
        return actions.reshape(*starts.shape, -1), (hidden, cell)


class NetworkPolicy(RecurrentActorCriticPolicy):
    """A policy class for RecurrentPPO whose whole actor is one of our networks.

    The critic is an LSTM, as in `MlpLstmPolicy`. RecurrentPPO passes the first three arguments, and
    the rest go in its `policy_kwargs`.

    Args:
        observation_space: the env's, which must be the one that `start` was built for.
        action_space: likewise.
        lr_schedule: the learning rate, from the share of training that is left.
        start: the policy to start from: any that `Network` takes.
        logit_scale: as for `Network`.
        lstm_hidden_size: the size of the critic's LSTM. It is raised to the actor's `state_size`.
        net_arch: the widths of the critic's layers after its LSTM.
        options: others that `MlpLstmPolicy` takes, such as `log_std_init` and `optimizer_class`.
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule,
        *,
        start: Controller | None = None,
        logit_scale: float = 5.0,
        lstm_hidden_size: int = 64,
        net_arch: list[int] | None = None,
        **options: Any,
    ) -> None:
        if start is None:
            raise ValueError('give the policy to start from: policy_kwargs={"start": policy}')
        network = Network(start, logit_scale=logit_scale)
        _check(start, observation_space, action_space, options)
        _refuse_normalized_observations()
        if not isinstance(net_arch, list | None):
            raise ValueError("net_arch must list the critic's layers, since the actor has none")
        is_dict = isinstance(observation_space, spaces.Dict)
        hidden_size = max(lstm_hidden_size, network.state_size)
        super().__init__(
            observation_space,
            action_space,
            lr_schedule,
            net_arch={"pi": [], "vf": [64] if net_arch is None else net_arch},
            features_extractor_class=CombinedExtractor if is_dict else FlattenExtractor,
            normalize_images=False,
            lstm_hidden_size=hidden_size,
            **options,
        )
        if self.features_dim != start.encoding.observations.size:
            raise ValueError("Stable-Baselines3 does not flatten these observations: flatten them")
        self._settings = {
            "start": start,
            "logit_scale": logit_scale,
            "lstm_hidden_size": lstm_hidden_size,
            "net_arch": net_arch,
            **options,
        }
        self.lstm_actor = _Actor(network, hidden_size)
        self.action_net = nn.Identity()
        self.optimizer = self.optimizer_class(
            self.parameters(), lr=lr_schedule(1), **self.optimizer_kwargs
        )

    @property
    def network(self) -> Network:
        """The actor."""
        return self.lstm_actor.network

    def export(self) -> Controller:
        """The actor as an ordinary policy, which acts as `predict(..., deterministic=True)`."""
        return self.network.policy()

    def set_training_mode(self, mode: bool) -> None:
        """RecurrentPPO calls this before it updates, by when it may have another env.

        Args:
            mode: whether to train.
        """
        if mode:
            _refuse_normalized_observations()
        super().set_training_mode(mode)

    def _get_constructor_parameters(self) -> dict[str, object]:
        """What `save` keeps for `load`."""
        inherited = super()._get_constructor_parameters()
        given = "observation_space", "action_space", "lr_schedule"
        return {name: inherited[name] for name in given} | self._settings

    @staticmethod
    def _process_sequence(
        features: Tensor, lstm_states: States, episode_starts: Tensor, lstm: nn.Module
    ) -> tuple[Tensor, States]:
        episodes = lstm_states[0].shape[1]
        starts = episode_starts.reshape(episodes, -1).T
        if isinstance(lstm, _Actor):
            steps = features.reshape(*starts.T.shape, -1).transpose(0, 1)
            actions, states = lstm(steps, lstm_states, starts)
            return actions.transpose(0, 1).flatten(0, 1), states
        if not starts[1:].any():
            # With the resets done here, the critic's LSTM takes all steps in one quick call.
            kept = (1 - starts[0]).reshape(1, episodes, 1)
            lstm_states = lstm_states[0] * kept, lstm_states[1] * kept
            episode_starts = torch.zeros_like(episode_starts)
        process = RecurrentActorCriticPolicy._process_sequence
        return process(features, lstm_states, episode_starts, lstm)


def _calling_model() -> BaseAlgorithm | None:
    """Stable-Baselines3 gives a policy neither its model nor its env, so only the stack tells."""
    frame = inspect.currentframe()
    while frame:
        if frame.f_code.co_varnames[:1] == ("self",):
            caller = frame.f_locals.get("self")
            if isinstance(caller, BaseAlgorithm):
                return caller if issubclass(caller.policy_class, NetworkPolicy) else None
        frame = frame.f_back
    return None


def _refuse_normalized_observations() -> None:
    """A policy has no place for `clip_obs`, so the statistics could not be exported exactly."""
    model = _calling_model()
    env = model.env if model else None
    while isinstance(env, VecEnvWrapper):
        if isinstance(env, VecNormalize) and env.norm_obs:
            raise ValueError(
                "NetworkPolicy cannot train under a VecNormalize that normalises observations, "
                "since the exported policy would act without it. Give it norm_obs=False, and "
                "normalise in the encoding of `start`, with ag.normalize or encoding.normalized"
            )
        env = env.venv


#: Options of `MlpLstmPolicy` that would put something into the actor that a policy cannot hold.
_REFUSED = (
    "use_sde",
    "squash_output",
    "shared_lstm",
    "n_lstm_layers",
    "normalize_images",
    "features_extractor_class",
    "features_extractor_kwargs",
)


def _check(
    start: Controller, observations: spaces.Space, actions: spaces.Space, options: dict[str, object]
) -> None:
    if refused := [name for name in _REFUSED if options.get(name)]:
        raise ValueError(f"NetworkPolicy does not take {', '.join(refused)}")
    own = start.encoding.observation_space, start.encoding.action_space
    if own != (observations, actions):
        raise ValueError(
            f"start was built for {own[0]} and {own[1]}, but RecurrentPPO has {observations} and "
            f"{actions}. It moves an image's channels first, so flatten an image in the env"
        )
    if isinstance(actions, spaces.Box) and actions.dtype.kind != "f":
        raise ValueError("RecurrentPPO takes a Box of actions only if it holds floats")
