package mcp

import (
	"context"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/secrets"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/workspace"
)

// Git does the searching, in the sandbox, since it knows what is ignored. But git says the same for "nothing matches"
// and for "I did not look there". So a search first surveys each path that the client gives. It then searches even an
// ignored path if the client has named it, and reports any path that could not be searched.

type grepInput struct {
	targetInput
	Pattern string   `json:"pattern" jsonschema:"a regular expression, as for grep -P"`
	Paths   []string `json:"paths,omitempty" jsonschema:"only these files, directories or patterns in the project, such as *.{c,h}"`
}

type globInput struct {
	targetInput
	Pattern string `json:"pattern" jsonschema:"relative to the project's root; ** stands for any directories, as in **/*.{c,h}"`
}

type searchOutput struct {
	Matches   string   `json:"matches" jsonschema:"one on each line"`
	Truncated bool     `json:"truncated" jsonschema:"the middle was left out; narrow the search"`
	Notes     []string `json:"notes,omitempty" jsonschema:"what was not searched"`
}

const (
	// searchPrelude begins each script. With --no-index, git grep enters submodules and nested clones, but applies the
	// project's ignore rules there too. Its status 1 means that nothing matched. If the project lies in a repository
	// that ignores all of it, the scripts act as if there were no repository.
	searchPrelude = `git() { command git --no-optional-locks -c core.quotePath=false "$@"; }
		plainly='--no-index --no-recurse-submodules --no-color --no-column --no-full-name'
		search() { git grep $plainly "$@" || [ $? = 1 ]; }
		tracked_but_ignored() {
			{
				git ls-files -z -ci --exclude-standard -- "$@"
				[ ! -e .gitmodules ] || git ls-files -z --recurse-submodules -- "$@" |
					git check-ignore -z --no-index --stdin
			} | LC_ALL=C sort -zu
		}
		in_repo=true
		if ! prefix=$(git rev-parse --show-prefix 2>/dev/null) || { [ "$prefix" ] && git check-ignore -q --no-index .; }
		then in_repo=false; export GIT_DIR=/dev/null; fi
		`
	// surveyScript takes each pathspec's start and spec, and prints a verdict for each pathspec.
	surveyScript = searchPrelude + `
		has_file() { git grep $plainly -q -L -E -e 'a^' "$@" 2>/dev/null; }
		is_linked() { [ -L "$1" ] || { [ "${1%/*}" != "$1" ] && [ "${1%/*}" != "$PWD" ] && is_linked "${1%/*}"; }; }
		while [ $# -gt 0 ]; do
			if is_linked "$1"; then echo linked
			elif [ ! -e "$1" ]; then echo empty
			elif [ "$1" != . ] && ! has_file --exclude-standard -- ":(literal)$1"; then
				if [ -f "$1" ] || [ "$1" = "$2" ] || has_file -- "$2"; then echo ignored; else echo empty; fi
			elif has_file --exclude-standard -- "$2"; then echo usual
			elif [ "$(git ls-files --recurse-submodules -- "$2" 2>/dev/null)" ]; then echo usual
			else echo empty
			fi
			shift 2
		done`
	// grepScript and globScript take git's option about ignored files, the client's pattern, and pathspecs.
	// Git applies its ignore rules to tracked files too when it has no index, so those files get a second pass.
	grepScript = searchPrelude + `ignoring=$1 pattern=$2; shift 2
		search $ignoring -n -P -e "$pattern" -- "$@" || exit
		$in_repo && [ $ignoring = --exclude-standard ] || exit 0
		tracked_but_ignored "$@" |
			xargs -0 -r git --literal-pathspecs -c core.quotePath=false grep $plainly -n -P -e "$pattern" -- || true`
	// Where there is no index, only git grep can list files: a^ matches nothing, so -L names every file. That reads
	// the files, so globScript prefers git ls-files. A tracked file may have been deleted, so ls checks the list.
	globScript = searchPrelude + `ignoring=$1; shift 2
		unindexed() { search $ignoring -L -E -e 'a^' "$@"; }
		$in_repo && [ $ignoring = --exclude-standard ] || { unindexed -- "$@"; exit; }
		git ls-files -- "$@" >/dev/null || exit
		{
			git ls-files -z -co $ignoring -- "$@"
			[ ! -e .gitmodules ] || tracked_but_ignored "$@"
			if git ls-files -cos $ignoring | grep -qE '^160000|/"?$'; then unindexed -z -- "$@"; fi
		} | xargs -0 -r ls -d -- 2>/dev/null | LC_ALL=C sort -u`
)

// The verdicts of surveyScript. Any other pathspec is searched as usual.
const (
	linked  = "linked"  // its start is a symbolic link, or lies beyond one
	empty   = "empty"   // it selects no file
	ignored = "ignored" // its start holds no file that git doesn't ignore
)

func (s *server) addSearchTools() {
	const skipped = "Files that git ignores are skipped, unless you name them or their ignored directory."
	addTool(s, "grep", reads, "Find lines in the project's text files, as path:number:line. "+skipped, s.grep)
	addTool(s, "glob", reads, "List the project's files whose paths match a pattern. "+skipped, s.glob)
}

// query is one call of grep or glob.
type query struct {
	tool, script, pattern string
	specs                 []pathspec
	verdicts              []string // one for each of specs
}

func (s *server) grep(ctx context.Context, c call, in grepInput) (out searchOutput, _ error) {
	q := &query{tool: "grep", script: grepScript, pattern: in.Pattern}
	for _, path := range in.Paths {
		specs, err := pathspecsOf(path, false)
		if err != nil {
			return out, err
		}
		q.specs = append(q.specs, specs...)
	}
	out, err := s.search(ctx, c, q)
	if err != nil {
		return out, err
	}
	out.noteBinaryFiles()
	unsearched := slices.Concat(q.linkedPaths(), q.emptyPaths())
	if out.Matches == "" && len(unsearched) > 0 && !slices.ContainsFunc(q.verdicts, isSearched) {
		return out, advice(strings.Join(unsearched, "\n"))
	}
	out.Notes = append(out.Notes, unsearched...)
	return out, nil
}

func (s *server) glob(ctx context.Context, c call, in globInput) (out searchOutput, err error) {
	q := &query{tool: "glob", script: globScript, pattern: in.Pattern}
	q.specs, err = pathspecsOf(in.Pattern, true)
	if err != nil {
		return out, err
	}
	out, err = s.search(ctx, c, q)
	if unsearched := q.linkedPaths(); err == nil && out.Matches == "" && len(unsearched) > 0 {
		return out, advice(strings.Join(unsearched, "\n"))
	}
	return out, err
}

func (s *server) search(ctx context.Context, c call, q *query) (out searchOutput, _ error) {
	if q.pattern == "" {
		return out, advice("give a pattern")
	}
	if err := s.survey(ctx, c, q); err != nil {
		return out, err
	}
	matches := newOutput(mainBudget)
	complaints := text.NewExcerpt(1000)
	for _, args := range q.passes() {
		cmd := workspace.Command{Stdout: matches, Stderr: complaints, Quiet: true}
		if _, err := s.runScript(ctx, c, q.tool, q.script, args, cmd); err != nil {
			return out, err
		}
	}
	out.Matches, out.Truncated = matches.take(true)
	if said, _ := complaints.Take(); said != "" { // as about a directory that can't be read
		out.Notes = append(out.Notes, "Some files may not have been searched: "+secrets.Mask(said))
	}
	return out, nil
}

func (s *server) survey(ctx context.Context, c call, q *query) error {
	q.verdicts = make([]string, len(q.specs))
	var args []string
	var surveyed []int
	for i, p := range q.specs {
		// A glob that selects nothing has its answer, so only the start of its pattern matters.
		if !p.isExclusion() && (q.tool == "grep" || p.start != ".") {
			args = append(args, p.start, p.spec)
			surveyed = append(surveyed, i)
		}
	}
	if args == nil {
		return nil
	}
	var printed strings.Builder
	_, err := s.runScript(ctx, c, q.tool, surveyScript, args, workspace.Command{Stdout: &printed, Quiet: true})
	verdicts := strings.Fields(printed.String())
	for n := range min(len(verdicts), len(surveyed)) {
		q.verdicts[surveyed[n]] = verdicts[n]
	}
	return err
}

func isSearched(verdict string) bool { return verdict != linked && verdict != empty && verdict != "" }

// passes returns the arguments for each run of the query's script: one run that skips ignored files, and one for the
// ignored paths that the client has named.
func (q *query) passes() (passes [][]string) {
	var usual, named, exclusions []string
	for i, p := range q.specs {
		switch {
		case p.isExclusion():
			exclusions = append(exclusions, p.spec)
		case q.verdicts[i] == ignored:
			named = append(named, p.spec)
		default:
			usual = append(usual, p.spec)
		}
	}
	if usual != nil || named == nil {
		passes = append(passes, slices.Concat([]string{"--exclude-standard", q.pattern}, usual, exclusions))
	}
	if named != nil {
		passes = append(passes, slices.Concat([]string{"--no-exclude-standard", q.pattern}, named, exclusions))
	}
	return passes
}

// linkedPaths returns a note about the paths that lead through a link, if there are any.
func (q *query) linkedPaths() []string {
	var names []string
	for i, p := range q.specs {
		if q.verdicts[i] == linked {
			names = append(names, text.Path(p.start))
		}
	}
	return noteAbout("Not searched, since symbolic links are not followed; name the target instead: ", names)
}

// emptyPaths returns a note about the client's paths that select no file at all, if there are any.
func (q *query) emptyPaths() []string {
	selects := map[string]bool{}
	for i, p := range q.specs {
		selects[p.given] = selects[p.given] || q.verdicts[i] != empty
	}
	var names []string
	for _, p := range q.specs {
		if !selects[p.given] {
			names = append(names, text.Path(p.given))
		}
	}
	return noteAbout("No file was searched for these, since they match none, or only ignored or hidden ones: ", names)
}

// noteBinaryFiles moves git's lines about binary files from the matches to a note. An attribute such as -diff makes git
// take a text file for binary.
func (o *searchOutput) noteBinaryFiles() {
	var lines strings.Builder
	var names []string
	for line := range strings.Lines(o.Matches) {
		rest, hasPrefix := strings.CutPrefix(line, "Binary file ")
		if name, hasSuffix := strings.CutSuffix(rest, " matches\n"); hasPrefix && hasSuffix {
			names = append(names, name)
		} else {
			lines.WriteString(line)
		}
	}
	o.Matches = lines.String()
	const lead = "These match too, but git takes them for binary; to see the lines, use run with grep -a: "
	o.Notes = append(o.Notes, noteAbout(lead, names)...)
}

// noteAbout returns a list of one note, or of none if there are no names.
func noteAbout(lead string, names []string) []string {
	if len(names) == 0 {
		return nil
	}
	return []string{lead + text.Some(slices.Compact(names), 10)}
}
