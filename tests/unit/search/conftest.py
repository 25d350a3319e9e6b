from tests.support.fake_rollouts import fake_rollouts

__all__ = ["fake_rollouts"]
