from tests.unit.audit.conftest import clinic

__all__ = ["clinic"]
