package gitrepo

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitdir"
)

// script is a file that a configured command may run.
type script struct {
	setting string
	chain   []string // see linkChain
	ending  string   // how the path ends, if the directory that it starts from is not known
}

// runsValue reports whether git runs a setting's value as a command.
func runsValue(s configured) bool {
	section, _, _ := strings.Cut(s.key, ".")
	name := s.key[strings.LastIndexByte(s.key, '.')+1:]
	switch section {
	case "alias":
		return strings.HasPrefix(s.value, "!")
	case "pager":
		return true
	}
	const names = "command cmd clean smudge process textconv external driver fsmonitor " +
		"editor pager sshcommand askpass " +
		"gitproxy alternaterefscommand helper program defaultkeycommand difffilter " +
		"recentobjectshook uploadpack receivepack"
	return slices.Contains(strings.Fields(names), name)
}

// startsNext reports whether a word is a program that runs its first operand.
func startsNext(word string) bool {
	const programs = ". source exec env sh bash dash zsh python node perl ruby php lua deno bun tsx npx awk sed " +
		"run then do else {"
	return word == "." || slices.Contains(strings.Fields(programs), strings.TrimRight(fsx.Base(word), "0123456789."))
}

// scriptsOf returns the files that a setting's command may run: each program that is
// named by a path, and what each interpreter is given. For a hook, any word may be one.
func scriptsOf(s configured, top, home string) (scripts []script) {
	if !runsValue(s) {
		return nil
	}
	// An expansion becomes a lone $, so that its own words are not taken for the command's.
	command := strings.NewReplacer("$HOME/", "~/", "${HOME}/", "~/").Replace(strings.TrimPrefix(s.value, "!"))
	command = expansions().ReplaceAllString(command, "$")
	changesDir := strings.Contains(command, "cd ")
	for _, word := range runWords(command, strings.HasPrefix(s.key, "hook.")) {
		if rest, found := strings.CutPrefix(word, "~/"); found {
			word = home + "/" + rest
		}
		found := script{setting: s.key, chain: linkChain(gitdir.Absolute(top, word))}
		if at := strings.LastIndexByte(word, '$'); at >= 0 || changesDir {
			found.ending = strings.TrimSuffix(filepath.Clean("/"+word[at+1:]), "/")
		}
		scripts = append(scripts, found)
	}
	return scripts
}

// runWords picks from a shell command the words that may name code.
func runWords(command string, all bool) (words []string) {
	const operators = ";&|()\n"
	tokens := shellTokens().FindAllString(command, -1)
	first := true
	operand := false
	module := false
	for _, token := range tokens {
		word := strings.NewReplacer(`"`, "", "'", "").Replace(token)
		switch {
		case len(token) == 1 && strings.Contains(operators, token):
			first = true
			operand = false
			continue
		case strings.HasPrefix(word, "-") || first && strings.Contains(word, "="):
			module = word == "-m"
			continue
		case module:
			words = append(words, strings.ReplaceAll(word, ".", "/")+".py")
		case all || operand || first && strings.Contains(word, "/"):
			words = append(words, word)
		}
		if word != token && strings.Contains(word, " ") && (operand || all) {
			words = append(words, runWords(word, all)...) // as for sh -c
		}
		first = false
		operand = startsNext(word)
		module = false
	}
	return words
}

// Runs returns a setting whose command may run the file at path; "" if there is none.
func (t *Trusted) Runs(path string) (setting string) {
	for _, s := range t.scripts {
		if slices.Contains(s.chain, path) || s.ending != "" && strings.HasSuffix(path, s.ending) {
			return s.setting
		}
	}
	return ""
}

// These are compiled when first needed, since every command would pay for it at its start.
var (
	expansions = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile("\\$\\([^)]*\\)|\\$\\{[^}]*\\}|\\$\\w+|`[^`]*`")
	})
	shellTokens = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?:"[^"]*"|'[^']*'|[^\s;&|()<>"'])+|[;&|()\n]`)
	})
)
