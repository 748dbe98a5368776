"""Settings: self-play between rivals."""

from protocols.settings.fields import section, setting


@section()
class MagnetSettings:
    """Self-play that is hard to exploit."""

    magnet_weight: float = setting(
        0.0,
        "loss for leaving an earlier policy, the magnet (on for two rivals that both learn)",
        low=0,
        released=0.0,
    )
    magnet_every: int = setting(10, "updates between the magnet's moves", low=1, released=10)
