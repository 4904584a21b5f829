#include "policy/credentials.h"

#include <fnmatch.h>

#include "base/listing.h"
#include "base/path.h"
#include "base/places.h"

/* Each takes in all that lies below it. A `*` matches a slash too. */
static const char *const secrets[] = {
	"*/.@(ssh|gnupg|aws|azure|kube|docker|password-store|mozilla|pki|terraform.d|oci)",
	"*/.@(netrc|npmrc|yarnrc|yarnrc.yml|pypirc|pgpass|my.cnf|git-credentials|Xauthority)",
	"*/.@(env|env.*|envrc|*_history|claude|claude.json|codex|gemini|gitconfig|s3cfg|boto)",
	"*/.config/@(gcloud|gh|hub|git|glab-cli|op|rclone|pip|containers|osabox|*chrom*)",
	"*/.local/@(share/keyrings|share/osabox|share/uv/credentials|state)",
	"*/?(.)@(credential?(s)|secret?(s)|token?(s)|*[-_]token|auth)?(.json|.toml|.y?(a)ml|.txt)",
	"*/@(id_@(rsa|dsa|ecdsa|ed25519)|*.@(key|pem|p12|pfx|jks|keystore|kdbx|keytab))",
	"*/.m2/settings*.xml",
	"*/.gradle/gradle.properties",
	"/etc/@(?(g)shadow*|sudoers*|ssh|ssl/private|osabox|maven/settings.xml)",
	"/var/@(lib|log)/osabox",
	/* These sockets give whoever connects the user's keys, or the whole host. */
	"?(/var)/run/@(user|secrets|credentials|dbus|systemd|containerd|podman|osabox*)",
	"*/@(docker.sock|ssh-*/agent.*|.X11-unix)",
};

static const char *const holders[] = {
	"/?(etc|etc/ssl|etc/maven|var|var/lib|var/log|?(var/)@(run|tmp)|root|home|home/+([!/]))",
	"*/.@(cargo|config|local|local/share|local/share/uv|cache|m2|gradle|gem|composer|bun)",
	"*/.cache/huggingface",
};

static bool
is_secret(const char *path)
{
	FOR_EACH(pattern, secrets)
		if (fnmatch(*pattern, path, FNM_EXTMATCH | FNM_LEADING_DIR) == 0)
			return true;
	return false;
}

bool
credentials_by_name(const char *path)
{
	AUTO_ARENA struct arena arena = { 0 };
	const char *home = place_home(&arena);

	FOR_EACH(pattern, holders)
		if (fnmatch(*pattern, path, FNM_EXTMATCH) == 0)
			return true;
	return is_secret(path) || (home && path_is_within(home, path));
}

bool
credentials_in_directory(const char *path)
{
	AUTO_ARENA struct arena arena = { 0 };
	AUTO_LISTING DIR *directory = opendir(path);
	const struct dirent *entry;
	bool found = false;

	while (directory && !found && (entry = readdir(directory)))
		found = is_secret(arena_printf(&arena, "%s/%s", path, entry->d_name));
	return found;
}
