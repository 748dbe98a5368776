"""Sets up kitchens by hand, and cooks in them."""

from collections import deque

from sparring.envs.games.kitchen import rules as k
from sparring.envs.games.kitchen.game import Kitchen
from tests.envs.games.driving import start


def at(x, y):
    return y * k.WIDTH + x


def laid_out(partner=None, **options):
    """One kitchen, with everything where this picture has it. Both players face left.

    #OC####
    L..P..#
    T..B..#      o plate, 1 cook, 2 partner
    B1.o..D
      ...
    #..#..O  y = 9
    #..#2.C
    #..#..B
    """
    batch = start(Kitchen(**options), [partner])
    kitchen = batch.kitchens[0]
    kitchen["position"] = at(1, 3), at(4, 10)
    places = (3, 3), (0, 1), (0, 2), (3, 1), (3, 2), (6, 11), (1, 0), (6, 9), (2, 0), (6, 10)
    kitchen["cell"] = [at(*place) for place in places]
    return batch, kitchen


def route(kitchen, is_goal):
    """The fewest actions after which `is_goal(position, faced cell)` holds for the cook."""
    first = int(kitchen["position"][0]), int(kitchen["facing"][0])
    queue, seen, strides = deque([(*first, [])]), {first}, k.STRIDE.tolist()
    while True:
        cell, facing, actions = queue.popleft()
        if is_goal(cell, cell + strides[facing]):
            return actions
        for action in (k.LEFT, k.RIGHT, k.DOWN, k.UP):
            ahead = cell + strides[action]
            state = ahead if k.IS_FLOOR[ahead] else cell, action
            if state not in seen:
                seen.add(state)
                queue.append((*state, [*actions, action]))


def use(kitchen, cell):
    return [*route(kitchen, lambda _, faced, cell=int(cell): faced == cell), k.USE]


def own_item(kind):
    return k.KIND.tolist().index(kind)


def prepare(kitchen, kind, item=None):
    """Fetch, chop and plate food of this kind: `item`, or else the one on the cook's side."""
    yield from use(kitchen, kitchen["cell"][item or own_item(kind)])
    yield from use(kitchen, k.BOARD)
    yield from (k.USE, k.USE)
    yield from use(kitchen, kitchen["cell"][k.PLATE])


class Cook:
    """Goes to see which second kind the partner offers, and tries one first kind in each episode.

    It finds its way by the true state, but learns the recipe only from what it could see.
    """

    def __init__(self, kitchen, obs):
        self.kitchen, self.obs = kitchen, obs
        self.firsts, self.second = list(k.FIRST_KINDS), None

    def episode(self):
        kitchen = self.kitchen
        first = min(
            self.firsts, key=lambda kind: len(use(kitchen, kitchen["cell"][own_item(kind)]))
        )
        parts = [prepare(kitchen, first), self._prepare_second()]
        if self.second is None and kitchen["position"][k.COOK] >= at(0, 5):
            parts.reverse()  # It is nearer to the lower room than to the pantry.
        for part in parts:
            yield from part
        yield from (k.WAIT, k.WAIT)
        if kitchen["position"][k.PARTNER] != at(5, 3):  # It has come for the dish.
            self.firsts = [first]
        elif len(self.firsts) > 1:
            self.firsts.remove(first)
        while True:
            yield k.WAIT

    def _prepare_second(self):
        offered = None
        if self.second is None:
            yield from route(self.kitchen, lambda cell, _: cell == at(2, 9))
            while not (offered := self._item_on_divider()):
                yield k.WAIT
            self.second = k.KIND[offered]
        yield from prepare(self.kitchen, self.second, offered)

    def _item_on_divider(self):
        for item in (k.BROCCOLI_2, k.ONION_2, k.CARROT_2):
            if round(self.obs[12 + 3 * item] * k.WIDTH) == 1:  # one column to the right
                return item
        return None
