"""The environments. Importing this registers them with Gymnasium."""

import gymnasium as gym

ENVS = {
    "animatgym/Gantry-v0": "animatgym.envs.gantry:Gantry",
    "animatgym/GantryRetina-v0": "animatgym.envs.gantry:GantryRetina",
    "animatgym/Pattern-v0": "animatgym.envs.pattern:Pattern",
    "animatgym/DelayedResponse-v0": "animatgym.envs.delayed:DelayedResponse",
    "animatgym/FeedGrid-v0": "animatgym.envs.feed:FeedGrid",
}

for _id, _entry_point in ENVS.items():
    gym.register(_id, _entry_point)
