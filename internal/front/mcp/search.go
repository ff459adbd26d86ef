package mcp

import (
	"context"

	"github.com/ws/ws/workspace"
)

type grepInput struct {
	targetInput
	Pattern string   `json:"pattern" jsonschema:"a regular expression, as for grep -P"`
	Paths   []string `json:"paths,omitempty" jsonschema:"only these files, directories or patterns in the project"`
}

type globInput struct {
	targetInput
	Pattern string `json:"pattern" jsonschema:"relative to the project's root; ** stands for any directories, as in **/*.go; no {a,b}"`
}

type searchOutput struct {
	Matches   string `json:"matches" jsonschema:"one on each line"`
	Truncated bool   `json:"truncated" jsonschema:"the middle was left out; narrow the search"`
}

// git does the searching, in the sandbox, since it knows what is ignored. Its status 1 means that nothing matched.
const (
	searchPrelude = `git() { command git --no-optional-locks -c core.quotePath=false "$@"; }
		in_repo() { git rev-parse --is-inside-work-tree >/dev/null 2>&1; }
		search() { git grep --no-color --exclude-standard "$@" || [ $? = 1 ]; }
		`
	grepScript = searchPrelude + `pattern=$1; shift
		if in_repo; then files=--untracked; else files=--no-index; fi
		search $files --no-full-name -n -I -P -e "$pattern" -- "$@"`
	// A tracked file may have been deleted, so ls has the last word.
	// Outside a repository, all files lack a match for a^.
	globScript = searchPrelude + `in_repo || { search --no-index -L -E -e 'a^' -- ":(glob)$1"; exit; }
		git ls-files -- ":(glob)$1" >/dev/null || exit
		git ls-files -z -co --exclude-standard -- ":(glob)$1" | xargs -0 -r ls -d -- 2>/dev/null | sort -u`
)

func (s *server) addSearchTools() {
	addTool(s, "grep", reads,
		"Find lines in the project's text files, as path:number:line. Ignored files and submodules are skipped.",
		s.grep)
	addTool(s, "glob", reads,
		"List the project's files whose paths match a pattern. Ignored files and submodules are skipped.", s.glob)
}

func (s *server) grep(ctx context.Context, c call, in grepInput) (searchOutput, error) {
	return s.search(ctx, c, "grep", grepScript, append([]string{in.Pattern}, in.Paths...))
}

func (s *server) glob(ctx context.Context, c call, in globInput) (searchOutput, error) {
	return s.search(ctx, c, "glob", globScript, []string{in.Pattern})
}

// search runs a script whose first argument is the pattern.
func (s *server) search(ctx context.Context, c call, tool, script string, args []string) (out searchOutput, _ error) {
	if args[0] == "" {
		return out, advice("give a pattern")
	}
	matches := newOutput(mainBudget)
	_, err := s.runScript(ctx, c, tool, script, args, workspace.Command{Stdout: matches, Quiet: true})
	out.Matches, out.Truncated = matches.take(true)
	return out, err
}
