import pytest
lazy import jax


@pytest.fixture
def jax_64_bit_mode():
    was_enabled = jax.config.jax_enable_x64
    jax.config.update("jax_enable_x64", True)  # For every thread, unlike the context manager.
    yield
    jax.config.update("jax_enable_x64", was_enabled)
