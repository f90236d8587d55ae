"""Altair's uge-pycl manages each kind of object, singly and by the folder. It refuses Grid Engine 8.1.9, so only qspool passes."""
# hosts: 2
import inspect
import os
import re
from pathlib import Path

from checklib import expect, sh, step
from uge.api.qconf_api import QconfApi
from uge.exceptions.invalid_request import InvalidRequest
from uge.exceptions.object_already_exists import ObjectAlreadyExists
from uge.exceptions.object_not_found import ObjectNotFound

# The library's word for the kind, a name, and a field with a value for it.
KINDS = [
    ("queue", "new.q", "seq_no", 7),
    ("ehost", "spare", "complex_values", ["slots=3"]),
    ("hgrp", "@rack", "hostlist", ["node2"]),
    ("prj", "grant", "fshare", 7),
    ("user", "ann", "oticket", 7),
    ("pe", "fabric", "slots", 7),
    ("acl", "staff", "entries", ["ann", "bob"]),
    ("cal", "night", "week", "mon-fri=6-20"),
]


def raises(error, call, *args, **options):
    try:
        call(*args, **options)
    except error:
        return
    raise AssertionError(f"{call.__name__}{args} did not raise {error.__name__}")


def singly(api, kind, name, field, value):
    add, get, modify, delete = (getattr(api, f"{verb}_{kind}") for verb in ("add", "get", "modify", "delete"))
    listed = getattr(api, f"list_{kind}s")
    raises(ObjectNotFound, get, name)
    add(name=name)
    raises(ObjectAlreadyExists, add, name=name)
    assert name in listed()
    modify(name=name, data={field: value})
    got = get(name).data[field]
    expect(got, value)
    delete(name)
    assert name not in listed()
    raises(ObjectNotFound, delete, name)


def by_the_folder(api, kind, name):
    names = [name + "1", name + "2"]
    objects = [getattr(api, f"generate_{kind}")(name=name) for name in names]
    getattr(api, f"add_{kind}s")(objects)
    everything = getattr(api, f"get_{kind}s")()
    expect(len(everything), len(getattr(api, f"list_{kind}s")()))
    getattr(api, f"modify_{kind}s")([each for each in everything if each.data[each.NAME_KEY] in names])
    # Some of these take objects, and others names.
    delete = getattr(api, f"delete_{kind}s")
    delete(names if any("name" in word for word in inspect.signature(delete).parameters) else objects)
    assert not set(names) & set(getattr(api, f"list_{kind}s")())


def main():
    # The library hands qconf none of its own environment, so the dialect must be the spool's.
    settings = sh("qconf", "-sconf", env=os.environ | {"SGE_SINGLE_LINE": "1"})
    Path("global").write_text(re.sub(r"(?m)^qmaster_params.*", "qmaster_params QSPOOL_DIALECT=univa", settings))
    sh("qconf", "-Mconf", "global")
    api = QconfApi()

    for kind, name, field, value in KINDS:
        step(kind)
        singly(api, kind, name, field, value)
        by_the_folder(api, kind, name)

    step("what is in use stays")
    raises(InvalidRequest, api.delete_hgrp, "@allhosts")
    raises(InvalidRequest, api.delete_ehost, "node2")

    step("complexes")
    licence = {"shortcut": "lic", "type": "INT", "relop": "<=", "requestable": True, "consumable": True, "default": 0,
               "urgency": 0, "aapre": False, "affinity": 0.0, "do_report": True, "is_static": False}
    api.add_cattr("licence", licence)
    api.modify_cattr("licence", {"urgency": 50})
    expect(api.get_cconf().data["licence"]["urgency"], 50)
    api.delete_cattr("licence")
    assert "licence" not in sh("qconf", "-sc")

    step("quota sets")
    api.add_rqs(name="fair", data={"enabled": True, "limit": ["users {*} to slots=2"]})
    api.modify_rqs(name="fair", data={"limit": ["users root to slots=4", "users {*} to slots=1"]})
    expect(api.get_rqs("fair").data["limit"], ["users root to slots=4", "users {*} to slots=1"])
    api.delete_rqs("fair")
    expect(list(api.list_rqss()), [])

    step("settings")
    api.modify_sconf(data={"maxujobs": 9})
    expect(api.get_sconf().data["maxujobs"], 9)
    api.modify_conf(name="global", data={"max_u_jobs": 99})
    expect(api.get_conf("global").data["max_u_jobs"], 99)


if __name__ == "__main__":
    main()
