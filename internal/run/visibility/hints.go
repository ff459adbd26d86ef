//go:build unix

package visibility

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/policy"
	"golang.org/x/sys/unix"
)

// ws doesn't read a command's output, so it can't know why the command failed. Hints go by the words of the command and
// of the scripts that it names. Where no word fits, there is no hint.

// Hints returns messages for a command that has failed. Each names something that the sandbox withheld and the command
// may have wanted, with the flag that would give it.
func (v View) Hints(argv []string, dir string) (hints []string) {
	words := v.wordsOf(argv, dir)
	if v.Blank && v.policy.Profile == policy.Untrusted {
		hints = append(hints, "home and /tmp were empty; --show PATH brings in part of them")
	} else if names := v.wantedHidden(words, dir); len(names) > 0 {
		hints = append(hints, "hidden from the task: "+text.Some(names, 4)+"; --show PATH reveals one")
	}
	if names := v.wantedUnlisted(words, dir); len(names) > 0 {
		hints = append(hints, "in home it saw only tools and settings; --show "+text.Command(names[0])+" adds that")
	}
	if place := v.wantedReadOnly(words); place != "" && !v.System && !v.OnImage {
		hints = append(hints, "only the project, home and /tmp were writable; --cow "+text.Command(place)+" adds that")
	}
	isGit := func(word string) bool { return fsx.Base(word) == "git" }
	if slices.Contains(words, "push") && slices.ContainsFunc(words, isGit) {
		hints = append(hints, "a task can't push with your logins, or write to a repository outside home; "+
			"ws export puts its commits on a real branch, for you to push")
	}
	if v.policy.Net == policy.NetNone {
		hints = append(hints, "it had no network; --allow-host HOST or --net host gives it one")
	}
	return hints
}

// wordsOf returns the words of a command, and of the first few scripts of the project that the command names.
func (v View) wordsOf(argv []string, dir string) []string {
	const mostScripts = 5
	words := v.split(strings.Join(argv, " "))
	scripts := 0
	for _, word := range words[:min(len(words), 100)] {
		path := within(dir, word)
		if scripts < mostScripts && fsx.Beneath(path, v.project.Root) && !fsx.WithinAny(path, v.hidden) {
			if script := readScript(path); script != "" {
				scripts++
				words = append(words, v.split(script)...)
			}
		}
	}
	return words
}

func (v View) split(script string) []string {
	script = strings.NewReplacer("~/", v.Home+"/", "$HOME/", v.Home+"/", "${HOME}/", v.Home+"/").Replace(script)
	return strings.FieldsFunc(script, func(r rune) bool {
		return r <= ' ' || strings.ContainsRune(`"'`+"`;&|()<>=,", r)
	})
}

func within(dir, word string) string {
	if filepath.IsAbs(word) {
		return filepath.Clean(word)
	}
	return filepath.Join(dir, word)
}

// readScript returns the start of a file; "" unless it is a script.
func readScript(path string) string {
	if !fsx.Probe(path).IsRegular() {
		return ""
	}
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	data, _ := io.ReadAll(io.LimitReader(file, 64<<10))
	if script := string(data); strings.HasSuffix(path, ".sh") || strings.HasPrefix(script, "#!") {
		return strings.TrimPrefix(script, "#!")
	}
	return ""
}

// users maps the name of a credential store, or of its directory, to the words which show that a command may need the
// store.
var users = map[string]string{
	".ssh":             "ssh scp sftp rsync ssh-add ansible-playbook fetch pull push clone",
	".gnupg":           "gpg gpg2 pass",
	".git-credentials": "fetch pull push clone",
	".netrc":           "curl wget fetch pull push clone",
	".aws":             "aws terraform cdk sam",
	".azure":           "az terraform",
	"gcloud":           "gcloud gsutil terraform",
	".kube":            "kubectl helm",
	".docker":          "docker podman",
	"gh":               "gh",
	"glab-cli":         "glab",
	".npmrc":           "npm npx pnpm yarn",
	".yarnrc.yml":      "yarn",
	"pip.conf":         "pip pip3",
	".pypirc":          "twine",
	".cargo":           "publish",
	".m2":              "mvn",
	".gradle":          "gradle gradlew",
	".pgpass":          "psql pg_dump",
	".my.cnf":          "mysql",
	".claude":          "claude",
	".codex":           "codex",
	".gemini":          "gemini",
}

// wantedHidden returns the names of the hidden paths that a command with these words may have wanted.
func (v View) wantedHidden(words []string, dir string) (names []string) {
	for _, path := range v.hidden {
		signs := strings.Fields(users[fsx.Base(path)] + " " + users[fsx.Base(fsx.Parent(path))])
		wants := func(word string) bool {
			return slices.Contains(signs, filepath.Base(word)) || fsx.Within(within(dir, word), path)
		}
		// A project's own programs read its files without naming them.
		isForProject := fsx.Beneath(path, v.project.Root) && v.project.Root != v.Home && len(words) > 1
		if (isForProject || slices.ContainsFunc(words, wants)) && !slices.Contains(v.policy.Show, path) {
			names = append(names, v.project.Abbreviate(path))
		}
	}
	return names
}

// wantedUnlisted returns the paths in home that the task does not see, and that the command names or that are named
// after one of its programs.
func (v View) wantedUnlisted(words []string, dir string) (names []string) {
	unlisted := slices.DeleteFunc(v.unlisted(slices.Concat(v.Own, v.Cow)), func(path string) bool {
		return fsx.WithinAny(path, v.hidden) || fsx.Within(v.project.Store.State, path)
	})
	for _, word := range words {
		if path := within(dir, word); fsx.WithinAny(path, unlisted) && fsx.Probe(path).Exists() {
			names = append(names, path)
		}
	}
	for _, word := range words[:min(len(words), 100)] {
		for _, place := range []string{".%s", ".%src", ".config/%s", ".local/share/%s", ".cache/%s"} {
			path := v.Home + "/" + fmt.Sprintf(place, filepath.Base(word))
			if path == filepath.Clean(path) && fsx.WithinAny(path, unlisted) && fsx.Probe(path).Exists() {
				names = append(names, path)
			}
		}
	}
	return names
}

// wantedReadOnly returns a directory that is read-only in the sandbox, and that the command may have tried to write to.
// It returns "" if there is none.
func (v View) wantedReadOnly(words []string) string {
	writable := slices.Concat(v.Own, v.Cow, v.policy.Share, []string{
		"/dev", "/proc", "/sys", "/run", "/tmp", v.project.Home,
	})
	writable = slices.DeleteFunc(writable, func(dir string) bool { return dir == "" })
	for _, word := range words {
		if !filepath.IsAbs(word) || fsx.WithinAny(filepath.Clean(word), writable) {
			continue
		}
		path := filepath.Clean(word)
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			continue // the command runs this file, and does not write it
		}
		for path != "/" && !fsx.Probe(path).IsDir() {
			path = fsx.Parent(path)
		}
		if path != "/" && (unix.Access(path, unix.W_OK) == nil || slices.ContainsFunc(words, isWriter)) {
			return path
		}
	}
	if slices.Contains(words, "install") && (slices.Contains(words, "-g") || slices.Contains(words, "make")) {
		return "/usr/local"
	}
	return ""
}

func isWriter(word string) bool {
	return slices.Contains([]string{"touch", "mkdir", "cp", "mv", "rm", "ln", "tee", "install", "echo", "printf"}, word)
}
