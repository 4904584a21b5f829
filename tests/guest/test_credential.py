"""The vault's key as an encrypted credential, which systemd hands to a service."""

import pytest

pytestmark = pytest.mark.boot("systemd")

NAME = "osabox-vault-key"


def test_a_service_opens_the_vault_with_no_key_file(root, tester):
    tester.ctl("secret", "set", "api", input="a value of some length").check()
    key, sealed = tester.config / "vault.key", root.work / NAME
    root.call("systemd-creds", "encrypt", "--with-key=host", key, sealed).check()
    key.unlink()

    service = ["systemd-run", "-q", "--pipe", "--collect", "--uid=tester", f"-EHOME={tester.home}"]
    command = ["osaboxctl", "secret", "list"]
    without = root.call(*service, *command)
    assert (without.status, without.stdout) == (1, "") and "vault.key" in without.stderr
    loaded = root.call(*service, f"-pLoadCredentialEncrypted={NAME}:{sealed}", *command)
    assert loaded.check().split() == ["api"]
