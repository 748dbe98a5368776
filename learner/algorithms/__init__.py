"""The learner, and the algorithms and terms that plug into it.

To read it, start with `PolicyLearner.update` in learner.py, which makes an update's gradient steps,
and go on to `Objective.loss` in objective.py, which adds up the loss of one minibatch.

    base.py          what to subclass for a new algorithm, loss term or reward term
    vtrace/          the actor-critics: APPO, IMPALA, PPO and A2C. Their loss is in loss.py
    q_learning/      DQN, Ape-X, VDN and QMIX
    cloning.py       behaviour cloning
    loss_terms.py    auxiliary losses
    reward_terms.py  intrinsic and shaping rewards
    torch_engine.py  gradients and the optimisers, for the CPU and the GPU
    fused/           compiled copies of some of the above, for speed. A new method needs none

Shapes count N rows of a trajectory, the Q steps among them, and the V rows that need a value.
"""
