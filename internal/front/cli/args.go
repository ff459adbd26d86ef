package cli

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// parse finds the command, and returns the arguments in the one order that the
// flag parser takes: the command, all flags, "--", and the rest. Flags may come
// before the command and after paths, and short ones may be joined to their value.
func (c *call) parse(all []command, args []string) ([]string, error) {
	var flags, rest []string
	known := command{}.allFlags()
	for ; len(args) > 0; args = args[1:] {
		arg := args[0]
		switch {
		case arg == "--":
			rest = append(rest, args[1:]...)
			c.afterDashes = len(args) - 1
			args = args[:1] // ends the loop
		case len(arg) > 1 && arg[0] == '-':
			name, _, joined := strings.Cut(strings.TrimLeft(arg, "-"), "=")
			if arg == "--json" {
				c.json = true
			}
			exists, valued := lookup(known, name)
			switch {
			case valued && !joined && len(args) == 1:
				return nil, c.usage("%s needs a value", arg)
			case valued && !joined:
				flags = append(flags, arg, args[1])
				args = args[1:]
			case !exists && arg[1] != '-' && takesValue(known, arg[1:2]):
				flags = append(flags, arg[:2], arg[2:])
			case arg == "--color":
				flags = append(flags, "--color=always")
			case arg == "--kube" && c.command.name == "try":
				flags = append(flags, "--kube=")
			case arg == "--version" && c.command.name == "":
				c.command = versionCommand()
			case !exists && name != "h" && name != "help":
				c.guessCommand(all, args)
				return nil, c.usage("unknown flag %s%s", arg, suggest(name, flagNames(known), "--"))
			default:
				flags = append(flags, arg)
			}
		case c.command.name == "" && arg == "help":
			flags = append(flags, "--help")
		case c.command.name == "":
			names := commandNames(all)
			if !slices.Contains(names, arg) {
				c.json = slices.Contains(args, "--json")
				return nil, c.usage("unknown command %q%s", arg, suggest(arg, names, ""))
			}
			c.command = all[slices.Index(names, arg)]
			known = c.command.allFlags()
		case c.command.wraps:
			rest = append(rest, args...)
			args = args[:1] // ends the loop
		default:
			rest = append(rest, arg)
		}
	}
	if c.command.name == "" {
		wantsHelp := len(flags) == 0 || slices.Contains(flags, "--help") || slices.Contains(flags, "-h")
		if wantsHelp {
			return []string{"ws", "--help"}, nil
		}
		return nil, c.usage("no command was given")
	}
	if slices.Contains(flags, "--help") {
		rest = nil
	}
	return slices.Concat([]string{"ws", c.command.name}, flags, []string{"--"}, rest), nil
}

// guessCommand looks past a bad flag for the command and for --json, so that the error has the right form.
func (c *call) guessCommand(all []command, args []string) {
	if !c.command.wraps && slices.Contains(args, "--json") {
		c.json = true
	}
	for _, cmd := range all {
		if c.command.name == "" && slices.Contains(args, cmd.name) {
			c.command = cmd
		}
	}
}

// lookup reports whether a flag exists, and whether it takes the next argument as its value. --color and --kube never
// do: as with git's --color, their value must be joined on with "=".
func lookup(flags []cli.Flag, name string) (exists, valued bool) {
	for _, flag := range flags {
		if slices.Contains(flag.Names(), name) {
			return true, flag.(cli.DocGenerationFlag).TakesValue() && name != "color" && name != "kube"
		}
	}
	return false, false
}

func takesValue(flags []cli.Flag, name string) bool {
	_, valued := lookup(flags, name)
	return valued
}

func commandNames(all []command) (names []string) {
	for _, cmd := range all {
		names = append(names, cmd.name)
	}
	return names
}

func flagNames(flags []cli.Flag) (names []string) {
	for _, flag := range flags {
		names = append(names, flag.Names()...)
	}
	return names
}

// suggest returns a "did you mean" for the first known word that starts like typed or has the same letters, or else "".
func suggest(typed string, known []string, prefix string) string {
	letters := func(s string) []rune { return slices.Compact(slices.Sorted(slices.Values([]rune(s)))) }
	for _, word := range known {
		if len(typed) > 2 && (strings.HasPrefix(word, typed[:3]) || slices.Equal(letters(word), letters(typed))) {
			return "; did you mean " + prefix + word + "?"
		}
	}
	switch prefix + typed {
	case "run", "exec":
		return "; did you mean try?"
	}
	return ""
}
