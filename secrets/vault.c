#include "secrets/vault.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"

#define KEY_FILE_MAX 1024
#define VAULT_FILE_MAX (ENTRIES_SIZE_MAX + SEAL_OVERHEAD)

int
vault_hide_process(void)
{
	if (prctl(PR_SET_DUMPABLE, 0) < 0 || setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 }) < 0)
		return error_set(-errno, "cannot turn off core dumps: %m.");
	return 0;
}

static int
read_keys(const struct store *store, struct seal_keys *keys)
{
	AUTO_BUFFER struct buffer text = { .limit = KEY_FILE_MAX };

	TRY(store_read(store, &store->key, &text));
	if (seal_keys_read(&text, keys) < 0)
		return error_set(
			-EBADMSG,
			"%s is not a key that this Osabox can read. Restore it from a backup.",
			store->key.path);
	return 0;
}

static int
write_keys(const struct store *store, const struct seal_keys *keys)
{
	AUTO_BUFFER struct buffer text = { .limit = KEY_FILE_MAX };

	TRY(seal_keys_write(keys, &text));
	return store_replace(store, &store->key, &text);
}

static int
make_key(struct seal_key *key)
{
	int status = seal_key_make(key);

	return status < 0 ? error_set(status, "the kernel gave no random bytes for a key: %m.") : 0;
}

static int
unseal(struct vault *vault, const struct seal_keys *keys, const struct buffer *sealed)
{
	const char *path = vault->store.vault.path;
	int status = -EKEYREJECTED;

	for (size_t i = 0; i < keys->count && status == -EKEYREJECTED; i++) {
		vault->keys.items[0] = keys->items[i];
		status = seal_open(&keys->items[i], sealed, &vault->entries);
	}
	if (status == -EPROTONOSUPPORT)
		return error_set(status,
				 "%s is of a version that this Osabox does not know. "
				 "Upgrade Osabox.",
				 path);
	if (status == -ELIBBAD)
		return error_set(status,
				 "mbedTLS failed to decrypt %s. Check that it is built with "
				 "ChaCha20-Poly1305.",
				 path);
	if (status == -EKEYREJECTED)
		return error_set(status,
				 "%s is damaged, or %s is not its key. "
				 "Restore both from a backup.",
				 path, vault->store.key.path);
	if (status < 0 || !entries_are_valid(&vault->entries))
		return error_set(-EBADMSG,
				 "%s is damaged, or is not a vault. Restore it from a backup.",
				 path);
	vault->keys.count = 1;
	vault->exists = true;
	return 0;
}

int
vault_open(struct vault *vault, enum vault_store store, bool writing)
{
	AUTO_BUFFER struct buffer sealed = { .limit = VAULT_FILE_MAX };
	AUTO_KEYS struct seal_keys keys = { 0 };
	int status;

	*vault = (struct vault){ .entries.limit = ENTRIES_SIZE_MAX };
	TRY(store_open(&vault->store, store, writing));
	status = store_read(&vault->store, &vault->store.vault, &sealed);
	if (status < 0)
		return status == -ENOENT ? 0 : status;
	status = read_keys(&vault->store, &keys);
	if (status == -ENOENT)
		return error_set(
			-ENOKEY,
			"%s cannot be opened: its key, %s, is missing. Restore the key, or "
			"remove the vault and set its secrets again.",
			vault->store.vault.path, vault->store.key.path);
	TRY(status);
	return unseal(vault, &keys, &sealed);
}

void
vault_close(struct vault *vault)
{
	buffer_free(&vault->entries);
	seal_keys_wipe(&vault->keys);
	store_close(&vault->store);
}

/* A key that is there already is kept: a backup of the vault may need it. */
static int
find_first_key(struct vault *vault)
{
	int status = read_keys(&vault->store, &vault->keys);

	if (status != -ENOENT)
		return status;
	TRY(make_key(&vault->keys.items[0]));
	vault->keys.count = 1;
	return write_keys(&vault->store, &vault->keys);
}

int
vault_save(struct vault *vault)
{
	AUTO_BUFFER struct buffer sealed = { .limit = VAULT_FILE_MAX };
	int status;

	if (vault->keys.count == 0)
		TRY(find_first_key(vault));
	status = seal_close(&vault->keys.items[0], &vault->entries, &sealed);
	if (status < 0)
		return error_set(status, "cannot encrypt the vault: %m.");
	return store_replace(&vault->store, &vault->store.vault, &sealed);
}

/* Two files cannot be replaced at once, so the key file holds both keys while the vault changes. */
int
vault_rekey(struct vault *vault)
{
	if (!vault->exists)
		return error_set(-ENOENT, "there is no vault at %s. `%s set NAME` makes one.",
				 vault->store.vault.path, vault->store.command);
	if (vault->store.key.is_credential)
		return error_set(
			-EROFS,
			"the key is the systemd credential %s, which cannot be replaced from "
			"here. Rekey with the key in its file, then make the credential again.",
			vault->store.key.name);
	vault->keys.items[1] = vault->keys.items[0];
	vault->keys.count = 2;
	TRY(make_key(&vault->keys.items[0]));
	TRY(write_keys(&vault->store, &vault->keys));
	TRY(vault_save(vault));
	vault->keys.count = 1;
	return write_keys(&vault->store, &vault->keys);
}

static int
copy_wanted(enum vault_store store, const struct strings *names, struct buffer *wanted)
{
	AUTO_VAULT struct vault vault;

	TRY(vault_open(&vault, store, false));
	FOR_EACH_IN(name, *names) {
		const char *value = entries_find(&vault.entries, *name);

		if (!value)
			return error_set(
				-ENOENT,
				"the secret %s has no value. Ask a human to run `%s set %s`.",
				*name, vault.store.command, *name);
		TRY(entries_set(wanted, *name, value, strlen(value)));
	}
	return 0;
}

/* The child's answer is a status, and then the entries that were asked for, or a message. */
static int
answer(enum vault_store store, const struct strings *names, int fd)
{
	AUTO_BUFFER struct buffer wanted = { .limit = ENTRIES_SIZE_MAX };
	int status = vault_hide_process();

	if (status == 0)
		status = copy_wanted(store, names, &wanted);
	TRY(fd_write_all(fd, &status, sizeof(status)));
	if (status < 0)
		return fd_write_all(fd, error_text(), strlen(error_text()));
	return fd_write_all(fd, buffer_bytes(&wanted), buffer_length(&wanted));
}

static int
ask_child(enum vault_store store, const struct strings *names, struct buffer *reply)
{
	int ends[2], status;
	pid_t child;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return -errno;
	child = fork();
	if (child == 0) {
		fd_close(&ends[0]);
		_exit(answer(store, names, ends[1]) < 0);
	}
	status = child < 0 ? -errno : 0;
	fd_close(&ends[1]);
	if (status == 0)
		status = buffer_read_all(reply, ends[0]);
	fd_close(&ends[0]);
	/* The reply shows whether it is whole. With SIGCHLD ignored, there is no exit status. */
	if (child > 0)
		TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
	return status;
}

static bool
has_all(const struct buffer *entries, const struct strings *names)
{
	FOR_EACH_IN(name, *names)
		if (!entries_find(entries, *name))
			return false;
	return true;
}

int
vault_fetch(enum vault_store store, const struct strings *names, struct buffer *values)
{
	AUTO_BUFFER struct buffer reply = { .limit = sizeof(int) + ENTRIES_SIZE_MAX };
	int status;

	if (names->count == 0)
		return 0;
	status = ask_child(store, names, &reply);
	if (status < 0)
		return error_set(status,
				 "cannot start a process to open the vault: %m. Try again.");
	if (buffer_take(&reply, &status, sizeof(status)) == 0 && status < 0)
		return error_set(status, "%s", buffer_bytes(&reply));
	if (!entries_are_valid(&reply) || !has_all(&reply, names))
		return error_set(-EIO, "the process that opens the vault ended early. Try again.");
	for (size_t i = 0; i < names->count; i++) {
		const char *value = entries_find(&reply, names->items[i]);

		values[i].limit = SECRET_VALUE_MAX;
		buffer_add(&values[i], value, strlen(value));
	}
	return 0;
}
