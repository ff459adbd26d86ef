// Package assess ranks a shell script by reading it. It is advice for choosing a
// profile: a script can hide anything from a reader, so only the sandbox is a
// guard. Low is for programs known to stay put; whatever can't be seen through
// is at least medium.
package assess

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/ws/ws/internal/secrets"
	"mvdan.cc/sh/v3/syntax"
)

// Level is how much harm a script could do outside a sandbox.
type Level int

const (
	Low Level = iota
	Medium
	High
)

func (l Level) String() string { return []string{"low", "medium", "high"}[l] }

const (
	maxScript  = 256 << 10
	maxNesting = 8
	// unknown stands for whatever an expansion would give.
	unknown = "\x00"
)

type reader struct {
	found      map[string]Level
	functions  map[string]bool
	depth      int
	downloaded bool
}

// Script returns a script's level, and the reasons for it, gravest first.
func Script(script string) (Level, []string) {
	r := &reader{found: map[string]Level{}, functions: map[string]bool{}}
	r.script(script)
	reasons := slices.AppendSeq([]string{}, maps.Keys(r.found))
	slices.SortFunc(reasons, func(a, b string) int { return cmp.Or(cmp.Compare(r.found[b], r.found[a]), cmp.Compare(a, b)) })
	if len(reasons) == 0 {
		return Low, reasons
	}
	return r.found[reasons[0]], reasons[:min(len(reasons), 20)]
}

func (r *reader) note(level Level, format string, args ...any) {
	r.found[strings.ReplaceAll(fmt.Sprintf(format, args...), unknown, "$…")] = level
}

func (r *reader) script(script string) {
	if r.depth++; r.depth > maxNesting || len(script) > maxScript || strings.Count(script, "(")+strings.Count(script, "{") > 10_000 {
		r.note(High, "it is too long or too deeply nested to read")
		return
	}
	defer func() { r.depth-- }()
	file, err := syntax.NewParser().Parse(strings.NewReader(strings.ReplaceAll(script, unknown, "${unknown}")), "")
	if err != nil {
		r.note(Medium, "it can't be parsed: %v", err)
		return
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.FuncDecl:
			if node.Name != nil {
				if r.functions[node.Name.Value] = true; slices.Contains(programs(node.Body), node.Name.Value) {
					r.note(High, "the function %s calls itself, as a fork bomb does", node.Name.Value)
				}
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
			if node.Name != nil && (in(node.Name.Value, "PATH LD_PRELOAD LD_LIBRARY_PATH BASH_ENV ENV PAGER EDITOR") || strings.HasPrefix(node.Name.Value, "GIT_")) {
				r.note(Medium, "setting %s changes which programs run", node.Name.Value)
			}
		}
		return true
	})
}

func in(word, list string) bool { return slices.Contains(strings.Fields(list), word) }

// spell returns a word as the command would get it, as far as that can be known.
func spell(parts []syntax.WordPart) (word string) {
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			word += strings.ReplaceAll(part.Value, `\`, "")
		case *syntax.SglQuoted:
			if word += part.Value; part.Dollar && strings.Contains(part.Value, `\`) {
				word += unknown
			}
		case *syntax.DblQuoted:
			word += spell(part.Parts)
		case *syntax.ParamExp:
			if part.Param != nil && part.Param.Value == "HOME" {
				word += "~"
			} else {
				word += unknown
			}
		default:
			word += unknown
		}
	}
	return word
}

func words(call *syntax.CallExpr) (argv []string) {
	for _, word := range call.Args {
		argv = append(argv, spell(word.Parts))
	}
	return argv
}

// programs lists what a piece of script runs, looking past wrappers.
func programs(node syntax.Node) (names []string) {
	syntax.Walk(node, func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok {
			for argv := words(call); len(argv) > 0; argv = unwrap(argv) {
				names = append(names, path.Base(argv[0]))
			}
		}
		return true
	})
	return names
}

func runsAny(node syntax.Node, list string) bool {
	return slices.ContainsFunc(programs(node), func(name string) bool { return in(name, list) })
}

func (r *reader) pipe(pipe *syntax.BinaryCmd) {
	switch {
	case runsAny(pipe.X, downloaders) && runsAny(pipe.Y, shells+interpreters):
		r.note(High, "it downloads a script and runs it")
	case runsAny(pipe.X, decoders) && runsAny(pipe.Y, shells+interpreters):
		r.note(High, "it decodes a script and runs it")
	case runsAny(pipe.X, "env printenv set") && runsAny(pipe.Y, senders+downloaders):
		r.note(High, "it sends the environment over the network")
	}
}

func (r *reader) statement(stmt *syntax.Stmt) {
	for _, redirect := range stmt.Redirs {
		if redirect.Word == nil || redirect.Hdoc != nil {
			continue
		}
		target := spell(redirect.Word.Parts)
		if r.touches(target); strings.Contains(redirect.Op.String(), ">") && redirect.Op != syntax.DplOut || strings.HasPrefix(target, "/dev/tcp/") {
			r.writes(target)
		}
	}
	call, ok := stmt.Cmd.(*syntax.CallExpr)
	if !ok || len(call.Args) == 0 {
		return
	}
	argv := words(call)
	if names := programs(call); (strings.Contains(argv[0], unknown) || in(names[0], shells+interpreters+" eval source . sudo")) && runsAny(stmt, downloaders+decoders) {
		r.note(High, "it fetches or decodes a script and runs it")
	}
	for _, redirect := range stmt.Redirs {
		if redirect.Hdoc != nil && in(path.Base(argv[0]), shells) {
			r.script(spell(redirect.Hdoc.Parts))
		}
	}
	r.command(argv)
}
