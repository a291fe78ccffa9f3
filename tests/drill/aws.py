"""deploy/roles.yaml and cluster.yaml against moto's server. Run it with `make drill`, where its addresses lead nowhere.

Ray's provider is called directly: `ray up` would try to reach the nodes that moto invents.
"""

import os

import boto3
import pytest
import yaml
from moto.server import ThreadedMotoServer
from network import run
from ray.autoscaler._private.aws.node_provider import AWSNodeProvider
from ray.autoscaler._private.util import prepare_config, validate_config
from servers import KEYS
from support import ROOT, free_port

NAME, REGION = "lab-b", "us-west-2"


@pytest.fixture(scope="module")
def aws(tmp_path_factory):
    assert os.getpid() == 1, "run this through `make drill`, which gives it a network of its own"
    run("ip", "link", "set", "lo", "up")
    ThreadedMotoServer("127.0.0.1", port := free_port(), verbose=False).start()
    os.environ.update(KEYS, AWS_ENDPOINT_URL=f"http://127.0.0.1:{port}", HOME=str(tmp_path_factory.mktemp("home")))
    session = boto3.Session(region_name=REGION)
    session.client("cloudformation").create_stack(
        StackName=NAME,
        TemplateBody=(ROOT / "deploy/roles.yaml").read_text(),
        Parameters=[{"ParameterKey": key, "ParameterValue": NAME} for key in ("Bucket", "ClusterName")],
        Capabilities=["CAPABILITY_NAMED_IAM"],
    )
    return session


def test_the_roles_name_this_cluster_and_its_bucket_alone(aws):
    iam = aws.client("iam")
    head, worker = (
        iam.get_instance_profile(InstanceProfileName=f"{NAME}-{kind}")["InstanceProfile"]["Roles"][0]
        for kind in ("head", "worker")
    )
    policy = iam.get_role_policy(RoleName=head["RoleName"], PolicyName="autoscaling")["PolicyDocument"]
    assert f"'ec2:ResourceTag/ray-cluster-name': '{NAME}'" in str(policy) and worker["Arn"] in str(policy)
    assert not iam.list_role_policies(RoleName=worker["RoleName"])["PolicyNames"]
    [shared] = iam.list_policies(Scope="Local")["Policies"]
    access = iam.get_policy_version(PolicyArn=shared["Arn"], VersionId="v1")["PolicyVersion"]["Document"]["Statement"]
    assert {own["Resource"] for own in access} == {f"arn:aws:s3:::{NAME}", f"arn:aws:s3:::{NAME}/*"}


@pytest.mark.parametrize("spot", [True, False])
def test_rays_provider_bootstraps_and_launches_each_node_type(aws, spot):
    text = (ROOT / "cluster.yaml").read_text().replace("name: thinslice", f"name: {NAME}")
    lines = text.replace("Name: thinslice-", f"Name: {NAME}-").splitlines()
    config = prepare_config(yaml.safe_load("\n".join(line for line in lines if spot or "MarketType" not in line)))
    validate_config(config)
    config = AWSNodeProvider.bootstrap_config(config)
    provider, ec2 = AWSNodeProvider(config["provider"], NAME), aws.resource("ec2")
    for kind, own in config["available_node_types"].items():
        [node] = map(ec2.Instance, provider.create_node(own["node_config"], {"ray-user-node-type": kind}, 1))
        assert node.instance_type == own["node_config"]["InstanceType"]
        assert node.iam_instance_profile["Arn"].endswith(f"{NAME}-{'head' if kind == 'head' else 'worker'}")
        assert {"Key": "ray-cluster-name", "Value": NAME} in node.tags  # by which the head's role may stop it
        assert (node.instance_lifecycle == "spot") == (spot and kind == "gpu")
        [group] = (ec2.SecurityGroup(own["GroupId"]) for own in node.security_groups)
        assert [rule["FromPort"] for rule in group.ip_permissions if rule["IpRanges"]] == [22]
    assert len(nodes := provider.non_terminated_nodes({})) == 3
    provider.terminate_nodes(nodes)
    assert not provider.non_terminated_nodes({})
