"""What the built-in games have in common."""

from envs.game import Game
from protocols.errors import InputError


class BuiltInGame(Game):
    turn_based = False

    def script_fields(self, text: str) -> list[str]:
        """The comma-separated fields of an opponent's SPEC."""
        return [field.strip() for field in text.partition(":")[2].split(",")]

    def script_chances(self, text: str, fields: list[str], example: str) -> list[float]:
        """`fields` of the SPEC `text` as probabilities."""
        try:
            chances = [float(field) for field in fields]
        except ValueError:
            raise self.bad_script(text, example) from None
        if not all(0 <= chance <= 1 for chance in chances):
            raise InputError(f"The numbers of {text} are probabilities: keep them from 0 to 1.")
        return chances

    def bad_script(self, text: str, example: str = "") -> InputError:
        name, example = self.spec.name, example or self.pools["train"][0].partition(":")[2]
        return InputError(f"{text!r} is not an opponent of {name}. Write it like {name}:{example}.")
