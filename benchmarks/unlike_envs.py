"""Small tasks without presets, as unlike each other as those that users bring, each with a rule.

Defaults may be chosen on `SEEN`. One that is chosen on a task of `UNSEEN` moves it to `SEEN`.
"""

from tasks import public, unseen
from tasks.games import Catch, CodedGather, Gather, GridSnake, KeyAndDoor, Rooms
from tasks.operations import (
    Battery,
    Dispatch,
    Docking,
    Junction,
    Machine,
    Offloading,
    Shop,
    Trading,
)
from tasks.pitfalls import Corridor, Hallway, Lending, Patience

SEEN = {
    "Snake on a grid": GridSnake,
    "Catch": Catch,
    "Gather": Gather,
    "Coded Gather, in one plane": CodedGather,
    "Key and door": KeyAndDoor,
    "Rooms": Rooms,
    "Shop": Shop,
    "Machine": Machine,
    "Docking": Docking,
    "Offloading": Offloading,
    "Trading": Trading,
    "Battery": Battery,
    "Junction": Junction,
    "Dispatch": Dispatch,
    "Corridor": Corridor,
    "Hallway": Hallway,
    "Patience": Patience,
    "Lending": Lending,
    "Blackjack": public.blackjack,
    "CliffWalking": public.cliff,
    "FrozenLake 8x8": public.lake,
    "Pendulum, 5 torques": public.pendulum,
    "CartPole, rewards / 1000": public.tiny_cartpole,
    "Acrobot": public.acrobot,
    "MountainCar": public.car,
    "LunarLander": public.lander,
}
UNSEEN = {
    "Heating": unseen.Heating,
    "Admission": unseen.Admission,
    "Pricing": unseen.Pricing,
    "Irrigation": unseen.Irrigation,
    "Lanes": unseen.Lanes,
    "Courier": unseen.Courier,
    "Taxi": public.taxi,
    "MinAtar Breakout": public.breakout,
}
