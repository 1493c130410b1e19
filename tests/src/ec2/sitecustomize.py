"""Runs as moto starts.

moto looks through every tag of the account for each resource, so one listing of 1,000 instances
takes half a minute, which is as long as the provider waits. This shows it only the resource's own.
"""

from types import SimpleNamespace

from moto.ec2.models.core import TaggedEC2Resource
from moto.ec2.models.tags import TagBackend


def own_tags(resource):
    if not resource.id:
        return []
    tags = {resource.id: resource.ec2_backend.tags.get(resource.id, {})}
    return TagBackend.describe_tags(SimpleNamespace(tags=tags))


TaggedEC2Resource.get_tags = own_tags
