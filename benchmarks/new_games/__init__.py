"""Eight small PettingZoo games with scripted strangers, written as a new user would.

Each module gives:

- `Game`, which has two seats, and `SEAT`, the agent's;
- `Stranger`, which draws a private trait for each trial of `EPISODES` episodes;
- `no_history()`, the mean return of the best policy of the current observation alone;
- `Informed`, a player who knows the strangers' kind and learns the individual within a trial;
- `knows_the_kind()`, that player's mean return in seeded play.
"""

from . import bluff, chores, haggle, parlour, patrol, postman, sheepdog, sofa

GAMES = {
    "parlour": parlour,
    "sheepdog": sheepdog,
    "chores": chores,
    "postman": postman,
    "haggle": haggle,
    "patrol": patrol,
    "bluff": bluff,
    "sofa": sofa,
}
