#include "secrets/store.h"

#include <pwd.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/places.h"

/* O_NONBLOCK, lest a FIFO in a file's place hang us. */
#define READING (O_RDONLY | O_NOFOLLOW | O_NONBLOCK)

static const struct store_row {
	const char *command, *credential;
	const char *account, *data, *config; /* NULL for the caller's own */
	mode_t directory_mode;
} rows[] = {
	[VAULT_USER] = { "osaboxctl secret", "osabox-vault-key", NULL, NULL, NULL, 0700 },
	[VAULT_SYSTEM] = { "sudo osaboxctl secret --system", "osabox-system-vault-key", "osabox",
			   PLACE_SYSTEM_STATE, PLACE_SYSTEM_CONFIG, 0755 },
};

static struct store_file
name_file(struct store *store, const char *directory, const char *name)
{
	return (struct store_file){ directory, name,
				    arena_printf(&store->arena, "%s/%s", directory, name), false };
}

static int
find_owner(struct store *store, const struct store_row *row, bool writing)
{
	const struct passwd *account;

	store->owner = geteuid();
	store->group = getegid();
	if (!row->account)
		return 0;
	account = getpwnam(row->account);
	if (!account)
		return error_set(-ESRCH,
				 "the system's vault belongs to the user %s, who does not exist. "
				 "Run: sudo %s",
				 row->account, place_program(&store->arena, "osabox-setup-helper"));
	if (geteuid() != 0 && (writing || geteuid() != account->pw_uid))
		return error_set(-EACCES, "the system's vault is not open to you. Use `%s`.",
				 row->command);
	store->owner = account->pw_uid;
	store->group = account->pw_gid;
	return 0;
}

static int
find_files(struct store *store, const struct store_row *row)
{
	const char *data = row->data ?: place_path(&store->arena, PLACE_DATA);
	const char *config = row->config ?: place_path(&store->arena, PLACE_CONFIG);
	const char *credentials = getenv("CREDENTIALS_DIRECTORY");

	if (!data || !config)
		return error_set(-ENOENT, "this account has no home directory. Set HOME.");
	store->vault = name_file(store, data, "vault");
	store->key = name_file(store, config, "vault.key");
	if (credentials && credentials[0] == '/') {
		struct store_file credential = name_file(store, credentials, row->credential);

		credential.is_credential = true;
		if (access(credential.path, F_OK) == 0 || errno != ENOENT)
			store->key = credential;
	}
	return 0;
}

/* Under `sudo -E`, root would leave files in a user's directory that the user cannot open. */
static int
make_directory(const struct store *store, const char *path)
{
	AUTO_CLOSE int fd = path_make_directory(path, store->directory_mode);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0)
		return error_set(fd < 0 ? fd : -errno,
				 "cannot use %s: %m. Make it a directory that you can write.",
				 path);
	if (status.st_uid != store->owner && status.st_uid != 0)
		return error_set(-EACCES, "%s belongs to uid %u. Run this as that user.", path,
				 status.st_uid);
	return fd_take(&fd);
}

/* Whatever the umask. */
static int
make_private(const struct store *store, int fd)
{
	if (fchmod(fd, 0600) < 0 ||
	    (store->owner != geteuid() && fchown(fd, store->owner, store->group) < 0))
		return -errno;
	return 0;
}

static int
create_lock(const struct store *store, int directory, const char *name)
{
	AUTO_CLOSE int fd = fd_open(directory, name, O_RDWR | O_CREAT | O_EXCL, 0600, 0);

	if (fd == -EEXIST)
		return fd_open(directory, name, O_RDWR | O_NOFOLLOW | O_NONBLOCK, 0, 0);
	TRY(fd);
	TRY(make_private(store, fd));
	return fd_take(&fd);
}

/* The lock is a private file: anybody who can open a directory could hold a lock on that. */
static int
take_lock(struct store *store, bool writing)
{
	struct store_file file = name_file(store, store->vault.directory, "vault.lock");

	if (writing) {
		AUTO_CLOSE int directory = make_directory(store, file.directory);

		TRY(directory);
		store->lock = create_lock(store, directory, file.name);
	} else {
		store->lock = fd_open(AT_FDCWD, file.path, READING, 0, 0);
		if (store->lock == -ENOENT)
			return 0;
	}
	if (store->lock < 0 || TEMP_FAILURE_RETRY(flock(store->lock, writing ? LOCK_EX : LOCK_SH)))
		return error_set(store->lock < 0 ? store->lock : -errno,
				 "cannot lock %s: %m. Check its owner, and that the disk has room.",
				 file.path);
	return 0;
}

int
store_open(struct store *store, enum vault_store which, bool writing)
{
	const struct store_row *row = &rows[which];

	*store = (struct store){ .command = row->command,
				 .directory_mode = row->directory_mode,
				 .lock = -1 };
	TRY(find_owner(store, row, writing));
	TRY(find_files(store, row));
	return take_lock(store, writing);
}

void
store_close(struct store *store)
{
	fd_close(&store->lock);
	arena_free(&store->arena);
}

static int
check_private(const struct store *store, const struct store_file *file, const struct stat *status)
{
	/* systemd may keep a credential as root's and share it by an ACL, which shows as 0440. */
	bool shared_by_acl = file->is_credential && status->st_uid == 0 && status->st_gid == 0;

	if (!S_ISREG(status->st_mode))
		return error_set(-EINVAL, "%s is not a regular file. Move it away.", file->path);
	if (status->st_uid != store->owner && !shared_by_acl)
		return error_set(-EACCES,
				 "%s belongs to uid %u. If it should not, run: sudo chown %u %s",
				 file->path, status->st_uid, store->owner, file->path);
	if (status->st_mode & (shared_by_acl ? 0037 : 0077))
		return error_set(-EACCES,
				 "%s is open to other users (mode %04o). Run: chmod 600 %s",
				 file->path, status->st_mode & ALLPERMS, file->path);
	return 0;
}

int
store_read(const struct store *store, const struct store_file *file, struct buffer *bytes)
{
	AUTO_CLOSE int fd = fd_open(AT_FDCWD, file->path, READING, 0, 0);
	struct stat status;
	int code;

	if (fd == -ELOOP)
		return error_set(fd,
				 "%s is a symbolic link, which may lead to where a sandbox can "
				 "read. Put the file itself there.",
				 file->path);
	if (fd < 0 || fstat(fd, &status) < 0)
		return error_set(fd < 0 ? fd : -errno,
				 "cannot open %s: %m. Check its owner and mode.", file->path);
	TRY(check_private(store, file, &status));
	code = buffer_read_all(bytes, fd);
	if (code < 0)
		return error_set(code == -EMSGSIZE ? -EFBIG : code,
				 "cannot read %s: %m. Restore it from a backup.", file->path);
	return 0;
}

static int
write_new(const struct store *store, int directory, const char *name, const struct buffer *bytes)
{
	AUTO_CLOSE int fd = fd_open(directory, name, O_WRONLY | O_CREAT | O_EXCL, 0600, 0);

	TRY(fd);
	TRY(make_private(store, fd));
	TRY(fd_write_all(fd, buffer_bytes(bytes), buffer_length(bytes)));
	return fsync(fd) < 0 ? -errno : 0;
}

int
store_replace(const struct store *store, const struct store_file *file, const struct buffer *bytes)
{
	AUTO_CLOSE int directory = make_directory(store, file->directory);
	char draft[32];
	int status;

	TRY(directory);
	/* We hold the lock, so a draft that is there is what a crash left. */
	snprintf(draft, sizeof(draft), "%s.new", file->name);
	unlinkat(directory, draft, 0);
	status = write_new(store, directory, draft, bytes);
	if (status == 0 && renameat(directory, draft, directory, file->name) < 0)
		status = -errno;
	if (status < 0) {
		unlinkat(directory, draft, 0);
		return error_set(status,
				 "cannot write %s: %m. No secret was lost. Check that the "
				 "directory is writable and has room, and try again.",
				 file->path);
	}
	if (fsync(directory) < 0)
		return error_set(-errno, "%s may not have reached the disk: %m. Try again.",
				 file->path);
	return 0;
}
