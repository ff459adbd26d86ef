// Package assess estimates, by reading a shell script, how much harm the script could do. The result is advice for
// choosing a profile: a script can hide anything from a reader, so only the sandbox is a guard.
//
// A script is Low only if all its programs are known to be harmless, and whatever can't be understood is at least
// Medium. For example, "ls -l" is Low, "make" is Medium because a makefile can do anything, and piping curl into sh is
// High.
package assess

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/secrets"
	"mvdan.cc/sh/v3/syntax"
)

// Level is how much harm a script could do outside a sandbox.
type Level int

// The levels, from the least harm to the most.
const (
	Low    Level = 0
	Medium Level = 1
	High   Level = 2
)

// String returns the level's name in lower case.
func (l Level) String() string { return []string{"low", "medium", "high"}[l] }

const (
	maxScript   = 256 << 10
	maxNesting  = 8
	maxBrackets = 10_000
	maxReasons  = 20
	// maxWork bounds the nodes and words that are looked at. Pipelines, wrappers
	// and substitutions are read again for each level that they are nested in.
	maxWork = 1_000_000
	// unknown stands for whatever an expansion would give.
	unknown = "\x00"
)

// reader goes through one script, and collects in found each reason for concern with its level.
type reader struct {
	found      map[string]Level
	functions  map[string]bool
	depth      int
	downloaded bool
	work       int
}

const tooLong = "it is too long or too deeply nested to read"

// spend adds to the work done, and reports whether the total is still within maxWork.
func (r *reader) spend(work int) bool {
	r.work += work
	if r.work > maxWork {
		r.found[tooLong] = High
	}
	return r.work <= maxWork
}

// walk is syntax.Walk, for as long as there is work to spend.
func (r *reader) walk(root syntax.Node, visit func(syntax.Node)) {
	syntax.Walk(root, func(node syntax.Node) bool {
		if !r.spend(1) {
			return false
		}
		visit(node)
		return true
	})
}

// cost is the work of reading a command once.
func cost(argv []string) int {
	bytes := 0
	for _, word := range argv {
		bytes += len(word)
	}
	return len(argv) + bytes/4
}

// Script returns a script's level, and the reasons for it, gravest first.
func Script(script string) (Level, []string) {
	r := &reader{found: map[string]Level{}, functions: map[string]bool{}}
	r.script(script)
	reasons := slices.AppendSeq([]string{}, maps.Keys(r.found))
	slices.SortFunc(reasons, func(a, b string) int {
		return cmp.Or(cmp.Compare(r.found[b], r.found[a]), cmp.Compare(a, b))
	})
	if len(reasons) == 0 {
		return Low, reasons
	}
	return r.found[reasons[0]], reasons[:min(len(reasons), maxReasons)]
}

func (r *reader) note(level Level, format string, args ...any) {
	r.found[strings.ReplaceAll(fmt.Sprintf(format, args...), unknown, "$…")] = level
}

func (r *reader) script(script string) {
	r.depth++
	if r.depth > maxNesting || tooLarge(script) {
		r.note(High, tooLong)
		return
	}
	if !r.spend(len(script) / 4) {
		return
	}
	defer func() { r.depth-- }()
	file, err := syntax.NewParser().Parse(strings.NewReader(strings.ReplaceAll(script, unknown, "${unknown}")), "")
	if err != nil {
		r.note(Medium, "it can't be parsed: %v", err)
		return
	}
	r.walk(file, r.visit)
}

func tooLarge(script string) bool {
	return len(script) > maxScript || strings.Count(script, "(")+strings.Count(script, "{") > maxBrackets
}

func (r *reader) visit(node syntax.Node) {
	switch node := node.(type) {
	case *syntax.FuncDecl:
		if node.Name != nil {
			r.function(node.Name.Value, node.Body)
		}
	case *syntax.BinaryCmd:
		if node.Op == syntax.Pipe || node.Op == syntax.PipeAll {
			r.pipe(node)
		}
	case *syntax.Stmt:
		r.statement(node)
	case *syntax.ParamExp:
		if node.Param != nil && secrets.SensitiveVariable(node.Param.Value, "") {
			r.note(Medium, "it uses the credential $%s", node.Param.Value)
		}
	case *syntax.Assign:
		if node.Name != nil && choosesPrograms(node.Name.Value) {
			r.note(Medium, "setting %s changes which programs run", node.Name.Value)
		}
	}
}

func (r *reader) function(name string, body *syntax.Stmt) {
	r.functions[name] = true
	if slices.Contains(r.programs(body), name) {
		r.note(High, "the function %s calls itself, as a fork bomb does", name)
	}
}

func choosesPrograms(variable string) bool {
	const choosers = "PATH LD_PRELOAD LD_LIBRARY_PATH BASH_ENV ENV PAGER EDITOR"
	return in(variable, choosers) || strings.HasPrefix(variable, "GIT_")
}

// in reports whether word is one of the words of list.
func in(word, list string) bool {
	for candidate := range strings.FieldsSeq(list) {
		if candidate == word {
			return true
		}
	}
	return false
}

// spell returns a word as the command would get it, as far as that can be known.
func spell(parts []syntax.WordPart) string {
	var word strings.Builder
	for _, part := range parts {
		word.WriteString(spellPart(part))
	}
	return word.String()
}

func spellPart(part syntax.WordPart) string {
	switch part := part.(type) {
	case *syntax.Lit:
		return strings.ReplaceAll(part.Value, `\`, "")
	case *syntax.SglQuoted:
		if part.Dollar && strings.Contains(part.Value, `\`) {
			return part.Value + unknown
		}
		return part.Value
	case *syntax.DblQuoted:
		return spell(part.Parts)
	case *syntax.ParamExp:
		if part.Param != nil && part.Param.Value == "HOME" {
			return "~"
		}
	}
	return unknown
}

func words(call *syntax.CallExpr) (argv []string) {
	for _, word := range call.Args {
		argv = append(argv, spell(word.Parts))
	}
	return argv
}

// programs lists what a piece of script runs, looking past wrappers.
func (r *reader) programs(node syntax.Node) (names []string) {
	r.walk(node, func(node syntax.Node) {
		call, ok := node.(*syntax.CallExpr)
		if !ok {
			return
		}
		for argv := words(call); len(argv) > 0 && r.spend(cost(argv)); argv = unwrap(argv) {
			names = append(names, path.Base(argv[0]))
		}
	})
	return names
}

func (r *reader) runsAny(node syntax.Node, list string) bool {
	return slices.ContainsFunc(r.programs(node), func(name string) bool { return in(name, list) })
}

func (r *reader) pipe(pipe *syntax.BinaryCmd) {
	switch {
	case r.runsAny(pipe.X, downloaders) && r.runsAny(pipe.Y, shells+interpreters):
		r.note(High, "it downloads a script and runs it")
	case r.runsAny(pipe.X, decoders) && r.runsAny(pipe.Y, shells+interpreters):
		r.note(High, "it decodes a script and runs it")
	case r.runsAny(pipe.X, "env printenv set") && r.runsAny(pipe.Y, senders+downloaders):
		r.note(High, "it sends the environment over the network")
	}
}

func (r *reader) redirect(redirect *syntax.Redirect) {
	if redirect.Word == nil || redirect.Hdoc != nil {
		return
	}
	target := spell(redirect.Word.Parts)
	r.touches(target)
	isOutput := strings.Contains(redirect.Op.String(), ">") && redirect.Op != syntax.DplOut
	if isOutput || strings.HasPrefix(target, "/dev/tcp/") {
		r.writes(target)
	}
}

func (r *reader) statement(stmt *syntax.Stmt) {
	for _, redirect := range stmt.Redirs {
		r.redirect(redirect)
	}
	call, ok := stmt.Cmd.(*syntax.CallExpr)
	if !ok || len(call.Args) == 0 {
		return
	}
	argv := words(call)
	runsText := strings.Contains(argv[0], unknown) || in(path.Base(argv[0]), shells+interpreters+" eval source . sudo")
	if runsText && r.runsAny(stmt, downloaders+decoders) {
		r.note(High, "it fetches or decodes a script and runs it")
	}
	for _, redirect := range stmt.Redirs {
		if redirect.Hdoc != nil && in(path.Base(argv[0]), shells) {
			r.script(spell(redirect.Hdoc.Parts))
		}
	}
	r.command(argv)
}
