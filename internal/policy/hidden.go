//go:build unix

package policy

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/ws/ws/internal/fsx"
)

// credentialStores are hidden in home under every profile but trusted.
const credentialStores = `.ssh .gnupg .aws .azure .kube .oci .netrc .git-credentials .pypirc .pgpass .my.cnf
	.vault-token .password-store .pki .mozilla .thunderbird .docker/config.json .cargo/credentials
	.cargo/credentials.toml .gem/credentials .terraform.d/credentials.tfrc.json .m2/settings-security.xml
	.config/gcloud .config/gh .config/glab-cli .config/hub .config/op .config/rclone .config/sops .config/doctl
	.config/git/credentials .config/google-chrome .config/chromium .config/BraveSoftware
	.config/containers/auth.json .local/share/keyrings .local/share/kwalletd .cache/huggingface/token`

// mixedStores hold settings, and are hidden only if they also hold a credential.
const mixedStores = ".npmrc .yarnrc.yml .m2/settings.xml .gradle/gradle.properties"

func under(dir, list string) []string {
	paths := strings.Fields(list)
	for i := range paths {
		paths[i] = dir + "/" + paths[i]
	}
	return paths
}

// projectSecrets are the files that strict profiles hide unless git tracks them.
var projectSecrets = Globs{
	".env*", "*.pem", "*.key", "*.p12", "*.pfx", "*.jks",
	"id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", ".netrc", ".pypirc",
}

// packageDirs hold no secrets of the project's: keys in installed packages are test data and public certificates.
var packageDirs = []string{"node_modules", "site-packages", ".git"}

// Stores returns the credential stores in home that the profile hides.
func (p Policy) Stores(home string) (paths []string) {
	if p.Profile == Trusted || home == "" {
		return nil
	}
	for _, path := range under(home, credentialStores) {
		paths = appendExisting(paths, path)
	}
	for _, path := range under(home, mixedStores) {
		if holdsCredential(path) {
			paths = appendExisting(paths, path)
		}
	}
	return paths
}

func holdsCredential(path string) bool {
	data, _ := os.ReadFile(path)
	content := strings.ToLower(string(data))
	words := []string{"_auth", "authtoken", "authident", "password"}
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(content, word) })
}

// appendExisting adds what path leads to. Hiding a link would leave its target in sight.
func appendExisting(paths []string, path string) []string {
	if _, err := os.Lstat(path); err != nil {
		return paths
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return append(paths, resolved)
	}
	return paths
}

// Hidden returns the existing paths, other than Stores, that the task must not see.
// tracked says whether git tracks a path.
func (p Policy) Hidden(project string, tracked func(path string) bool) (paths []string) {
	var relative Globs
	for _, glob := range p.Hide {
		if !filepath.IsAbs(glob) {
			relative = append(relative, glob)
			continue
		}
		matches, _ := doublestar.FilepathGlob(glob) // the pattern was checked
		for _, path := range append(matches, glob) {
			paths = appendExisting(paths, path)
		}
	}
	if len(relative) == 0 && !p.Strict() {
		return paths
	}
	var walk func(dir string, secrets bool)
	walk = func(dir string, secrets bool) {
		entries, err := os.ReadDir(dir)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			// Nothing says what is in it, and the task could change its mode and look.
			paths = append(paths, dir)
			return
		}
		for _, entry := range entries {
			name := entry.Name()
			path := dir + "/" + name
			rel := path[len(project)+1:]
			switch {
			case relative.Match(rel) || (entry.IsDir() && relative.Match(rel+"/\x00")):
				paths = append(paths, path)
			case entry.IsDir():
				secrets := secrets && !slices.Contains(packageDirs, name)
				if secrets || len(relative) > 0 {
					walk(path, secrets)
				}
			case secrets && looksSecret(name) && !tracked(path):
				paths = appendExisting(paths, path)
			}
		}
	}
	walk(project, p.Strict())
	return paths
}

func looksSecret(name string) bool {
	return slices.ContainsFunc(projectSecrets, func(glob string) bool {
		matched, _ := filepath.Match(glob, name)
		return matched
	})
}

// Except returns the hidden paths with holes for the shown ones: a directory
// that holds one gives way to its other entries.
func Except(hidden, shown []string) (paths []string) {
	for _, path := range hidden {
		if slices.Contains(shown, path) {
			continue
		}
		if !fsx.HoldsAny(path, shown) {
			paths = append(paths, path)
			continue
		}
		names, _ := fsx.Disk.ReadDir(path)
		for i := range names {
			names[i] = path + "/" + names[i]
		}
		paths = append(paths, Except(names, shown)...)
	}
	slices.SortFunc(paths, fsx.Compare)
	kept := paths[:0]
	for _, path := range paths {
		if len(kept) == 0 || !fsx.Within(path, kept[len(kept)-1]) {
			kept = append(kept, path)
		}
	}
	return kept
}

// Hides is Hidden for one existing path, whether or not it was there when that was asked.
func (p Policy) Hides(project, path string, tracked func(path string) bool) bool {
	for at := path; at != "/"; at = fsx.Parent(at) {
		if slices.ContainsFunc(p.Hide, func(glob string) bool { return hiddenBy(glob, project, at, at != path) }) {
			return true
		}
	}
	if !p.Strict() || !fsx.Beneath(path, project) || !looksSecret(fsx.Base(path)) || fsx.Probe(path).IsDir() {
		return false
	}
	isPackage := func(name string) bool { return slices.Contains(packageDirs, name) }
	return !slices.ContainsFunc(strings.Split(path[len(project):], "/"), isPackage) && !tracked(path)
}

func hiddenBy(glob, project, path string, isDir bool) bool {
	if filepath.IsAbs(glob) {
		matched, _ := doublestar.Match(glob, path) // the pattern was checked
		return matched || glob == path
	}
	if !fsx.Beneath(path, project) {
		return false
	}
	rel := path[len(project)+1:]
	return Globs{glob}.Match(rel) || isDir && Globs{glob}.Match(rel+"/\x00")
}
