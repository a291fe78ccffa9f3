import os

os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # before torch: tests and their clusters share the cores
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # some tests import MLflow before thinslice does
os.environ["GOMP_SPINCOUNT"] = "3000"  # as the command sets it, since the tests share the cores

import pytest
from support import ON_RAY, SMALL, generate

import thinslice


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests run in two processes. Those that need the trained model stay in one, so that it is trained once."""
    for item in items:
        learns = "trained" in item.fixturenames or item.path.name in ("test_learning.py", "test_features.py")
        item.add_marker(pytest.mark.xdist_group("learning" if learns else "others"))


@pytest.fixture(scope="session", autouse=True)
def own_world(tmp_path_factory):
    """No test sees the user's home, registry, cluster or cloud."""
    outside = ("THINSLICE_", "MLFLOW_TRACKING", "MLFLOW_REGISTRY", "MLFLOW_EXPERIMENT", "RAY_ADDRESS", "AWS_")
    for name in [name for name in os.environ if name.startswith(outside)]:
        del os.environ[name]
    os.environ.update(XDG_DATA_HOME=str(tmp_path_factory.mktemp("data")), AWS_EC2_METADATA_DISABLED="true")


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """A generated corpus of 50 people with two clips each."""
    return generate(str(tmp_path_factory.mktemp("corpus")), people=50, clips=2, seconds=2.5)


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    return str(tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="session")
def trained(corpus, home):
    """The default recipe with smaller hub encoders, on Ray Data and Ray Train, registered as `joint`."""
    return thinslice.train(corpus, set=SMALL | ON_RAY | {"epochs": 4}, name="joint", home=home)


@pytest.fixture(scope="session")
def model(trained, home):
    return thinslice.load("joint/1", home=home)
