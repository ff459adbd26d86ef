package registry

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/ws/ws/internal/testing/hosted"
)

// write makes a file in the test's home.
func write(t *testing.T, name, content string) {
	path := os.Getenv("HOME") + "/" + name
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(content), 0o700))
}

// auths returns a file of logins, given each one's key and password in turn.
func auths(pairs ...string) string {
	var logins []string
	for i := 0; i < len(pairs); i += 2 {
		encoded := base64.StdEncoding.EncodeToString([]byte("dev:" + pairs[i+1]))
		logins = append(logins, fmt.Sprintf(`%q: {"auth": %q}`, pairs[i], encoded))
	}
	return `{"auths": {` + strings.Join(logins, ",") + `}}`
}

func installHelper(t *testing.T, script string) {
	write(t, "bin/docker-credential-mine", "#!/bin/sh\n"+script+"\n")
	t.Setenv("PATH", os.Getenv("HOME")+"/bin:"+os.Getenv("PATH"))
}

func TestTheFirstFileWithALoginGivesIt(t *testing.T) {
	const docker, session, podman = ".docker/config.json", "run/containers/auth.json", ".config/containers/auth.json"
	const work = "a.test/team/work"
	for _, c := range []struct {
		repository string
		files      map[string]string
		want       string
	}{
		{work, nil, ""},
		{work, map[string]string{docker: auths("a.test", "d"), session: auths("a.test", "s")}, "d"},
		{work, map[string]string{docker: auths("https://a.test/v1/", "d")}, "d"},
		{work, map[string]string{docker: "{}", session: auths("a.test", "s")}, "s"},
		{work, map[string]string{docker: "", session: auths("b.test", "s"), podman: auths("a.test", "p")}, "p"},
		{work, map[string]string{docker: `{"auths": {"a.test": {}}}`, podman: auths("a.test", "p")}, "p"},
		{work, map[string]string{docker: `{"credsStore": "mine"}`, podman: auths("a.test", "p")}, "p"},
		{work, map[string]string{session: auths("a.test", "all", "a.test/team", "team", "a.test/te", "te")}, "team"},
		{work, map[string]string{session: auths("a.test/other", "s"), podman: auths("a.test", "p")}, "p"},
		{"debian", map[string]string{docker: auths("https://index.docker.io/v1/", "d")}, "d"},
		{"debian", map[string]string{session: auths("docker.io", "s")}, "s"},
	} {
		new(hosted.Proxy).Start(t)
		installHelper(t, "echo credentials not found in native keychain; exit 1")
		for name, content := range c.files {
			write(t, name, content)
		}
		repository, err := name.NewRepository(c.repository)
		must(t, err)
		found, err := keychain{&Visit{ctx: t.Context()}}.Resolve(repository)
		must(t, err)
		if login, _ := found.Authorization(); login.Password != c.want {
			t.Errorf("%v gave %q", c, login.Password)
		}
	}
}

func TestAHelperIsAskedOnceAndMayTakeItsTime(t *testing.T) {
	setPatience(t, 700*time.Millisecond)
	host := (&hosted.Proxy{Password: "secret"}).Start(t)
	installHelper(t, `echo >> ~/asked; sleep 1; echo '{"Username": "dev", "Secret": "secret"}'`)
	write(t, ".docker/config.json", `{"credsStore": "mine"}`)
	must(t, push(t.Context(), t, host))
	must(t, push(t.Context(), t, host))
	if asked, _ := os.ReadFile(os.Getenv("HOME") + "/asked"); len(asked) != 1 {
		t.Errorf("it was asked %d times", len(asked))
	}
}

func TestTroubleWithALoginNamesItsFile(t *testing.T) {
	host := new(hosted.Proxy).Start(t)
	installHelper(t, "echo the vault is locked; exit 1")
	for content, cause := range map[string]string{
		`{"credsStore": "gone"}`:                    "docker-credential-gone, which is not on the PATH",
		`{"credHelpers": {"` + host + `": "mine"}}`: "the vault is locked",
		`{"auths": `: "can't be read",
	} {
		write(t, ".docker/config.json", content)
		message := fmt.Sprint(push(t.Context(), t, host))
		if !strings.Contains(message, cause) || !strings.Contains(message, "/.docker/config.json") {
			t.Errorf("%s gave %s", content, message)
		}
	}
}
