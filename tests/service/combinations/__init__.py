"""Every field of a request, with every other and with every kind of model."""

import pytest

pytest.register_assert_rewrite(f"{__name__}.checks")
