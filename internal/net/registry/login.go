package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/docker/cli/cli/config/configfile"
	"github.com/docker/cli/cli/config/types"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/text"
)

// keychain is the authn.Keychain of a Visit. The library's own reads only the first file that exists, so an empty one
// of Docker's hides Podman's.
type keychain struct{ *Visit }

// Resolve returns the login for a repository from the first file that has one.
func (k keychain) Resolve(repository authn.Resource) (authn.Authenticator, error) {
	for _, file := range loginFiles() {
		login, err := loginIn(k.ctx, file, repository)
		if err != nil {
			return nil, err
		}
		if login != (authn.AuthConfig{}) {
			return authn.FromConfig(login), nil
		}
	}
	k.isAnonymous.Store(true)
	return authn.Anonymous, nil
}

// loginFiles returns Docker's configuration, and then the files that containers-auth.json(5) lists for Podman.
func loginFiles() []string {
	home := os.Getenv("HOME")
	session := fmt.Sprintf("/run/containers/%d/auth.json", os.Getuid())
	if dir := os.Getenv("XDG_RUNTIME_DIR"); dir != "" {
		session = dir + "/containers/auth.json"
	}
	return []string{
		cmp.Or(os.Getenv("DOCKER_CONFIG"), home+"/.docker") + "/config.json",
		cmp.Or(os.Getenv("REGISTRY_AUTH_FILE"), session),
		cmp.Or(os.Getenv("XDG_CONFIG_HOME"), home+"/.config") + "/containers/auth.json",
	}
}

// readLogins reads a file of logins. A file that is missing has none, and so has one in a directory that is another
// user's, as after su.
func readLogins(file string) (*configfile.ConfigFile, error) {
	logins := configfile.New(file)
	if _, err := os.Stat(file); errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) ||
		errors.Is(err, syscall.ENOTDIR) {
		return logins, nil
	}
	content, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return logins, logins.LoadFromReader(content)
}

// loginIn returns the login that one file has for a repository, or that the helper which the file names has. The login
// is zero if there is none.
func loginIn(ctx context.Context, file string, repository authn.Resource) (authn.AuthConfig, error) {
	logins, err := readLogins(file)
	if err != nil {
		return authn.AuthConfig{}, fault.New(fault.Failed, "the logins in %s can't be read: %w", text.Path(file), err).
			Next("correct the file, or move it away")
	}
	host := repository.RegistryStr()
	dockerKey, podmanKey := host, repository.String()
	if host == name.DefaultRegistry {
		dockerKey, podmanKey = authn.DefaultAuthKey, strings.TrimPrefix(podmanKey, "index.")
	}
	// Podman keeps a login under any leading part of the repository's name, and the longest part counts.
	for key := podmanKey; key != dockerKey && key != "."; key = path.Dir(key) {
		if login := convert(logins.AuthConfigs[key]); login != (authn.AuthConfig{}) {
			return login, nil
		}
	}
	// Docker would take the login for another part of the registry to be for all of it.
	maps.DeleteFunc(logins.AuthConfigs, func(key string, _ types.AuthConfig) bool {
		rest, isOfHost := strings.CutPrefix(key, host+"/")
		rest = strings.TrimSuffix(rest, "/")
		return isOfHost && rest != "" && rest != "v1" && rest != "v2" && !strings.HasPrefix(repository.String(), key)
	})
	helper, isOwn := logins.CredentialHelpers[dockerKey]
	if !isOwn {
		helper = logins.CredentialsStore
	}
	if helper == "" {
		login, err := logins.GetAuthConfig(dockerKey)
		return convert(login), err
	}
	return askHelper(ctx, logins, question{file, "docker-credential-" + helper, dockerKey})
}

func convert(login types.AuthConfig) authn.AuthConfig {
	return authn.AuthConfig{
		Username: login.Username, Password: login.Password, Auth: login.Auth,
		IdentityToken: login.IdentityToken, RegistryToken: login.RegistryToken,
	}
}

// question asks the helper program that a file names for the login to a server.
type question struct{ file, program, server string }

// answers holds, for each question, a function that runs the helper once. A helper can take a second, or prompt for a
// passphrase, and one command can make many visits.
var answers sync.Map

// answerLife is how long an answer is used for new visits. It is short, because many helpers give tokens that expire.
const answerLife = time.Minute

func askHelper(ctx context.Context, logins *configfile.ConfigFile, q question) (authn.AuthConfig, error) {
	ask, _ := answers.LoadOrStore(q, sync.OnceValues(func() (authn.AuthConfig, error) {
		login, err := logins.GetAuthConfig(q.server)
		if err != nil {
			answers.Delete(q)
			return authn.AuthConfig{}, q.explain(err)
		}
		time.AfterFunc(answerLife, func() { answers.Delete(q) })
		return convert(login), nil
	}))
	// Docker's library can't cancel a helper, so a cancelled visit leaves the helper to end by itself.
	var login authn.AuthConfig
	done := make(chan error, 1)
	go func() {
		var err error
		login, err = ask.(func() (authn.AuthConfig, error))()
		done <- err
	}()
	select {
	case err := <-done:
		return login, err
	case <-ctx.Done():
		return authn.AuthConfig{}, ctx.Err()
	}
}

func (q question) explain(err error) error {
	program, file := text.Path(q.program), text.Path(q.file)
	if _, missing := exec.LookPath(q.program); missing != nil {
		return fault.New(fault.Failed, "%s names the login helper %s, which is not on the PATH", file, program).
			Next("install it, or take it out of credsStore or credHelpers in that file")
	}
	return fault.New(fault.Failed, "the login helper %s, which %s names, failed: %.300w", program, file, err).
		Next("log in to %s again, or take the helper out of that file", q.server)
}
