package config

import (
	"cmp"
	"errors"
	"slices"
	"strings"
)

// This file must read configuration exactly as git does, oddities included.
// Wherever the two differ, a task can hide a setting that runs a program.

const (
	byteOrderMark = "\xef\xbb\xbf"
	configBlanks  = " \t\r" // and not \v or \f
)

var errConfigSyntax = errors.New("git would refuse this configuration")

// valueEscapes maps what may follow a backslash in a value to its meaning.
var valueEscapes = map[byte]string{'\n': "", 'n': "\n", 't': "\t", 'b': "\b", '"': `"`, '\\': `\`}

// setting is one key and value. Its section and key are in lower case.
type setting struct {
	section, subsection, key, value string

	hasSubsection bool // which may be empty
	hasValue      bool // a key alone means true, but an empty value means false
}

// name returns the name that git knows the setting by.
func (s setting) name() string {
	switch {
	case s.hasSubsection:
		return s.section + "." + s.subsection + "." + s.key
	case s.section == "":
		return s.key
	default:
		return s.section + "." + s.key
	}
}

// parse returns a file's settings in order. It does not follow includes.
func parse(data []byte) ([]setting, error) {
	var p parser
	if err := p.parse(strings.TrimPrefix(string(data), byteOrderMark)); err != nil {
		return nil, err
	}
	return p.settings, nil
}

type parser struct {
	rest     string
	settings []setting

	header   string  // the last one, as "section" or "section.subsection"
	template setting // what that header gives to each setting under it
	fixedKey bool    // whether it gives the key too
}

func (p *parser) parse(text string) (err error) {
	p.rest = strings.ReplaceAll(text, "\r\n", "\n")
	for err == nil {
		p.rest = strings.TrimLeft(p.rest, configBlanks+"\n")
		switch {
		case p.rest == "":
			return nil
		case startsComment(p.rest[0]):
			p.skipLine()
		case p.skip("["):
			err = p.parseHeader()
		case isLetter(p.rest[0]):
			err = p.parseSetting()
		default:
			err = errConfigSyntax
		}
	}
	return err
}

// parseHeader reads [section], [section "Subsection"], or the old [section.subsection], which ignores case.
func (p *parser) parseHeader() error {
	header := p.takeName("-.")
	if p.rest != "" && isBlank(p.rest[0]) {
		p.rest = strings.TrimLeft(p.rest, configBlanks)
		subsection, err := p.takeSubsection()
		if err != nil {
			return err
		}
		header += "." + subsection
	}
	if header == "" || !p.skip("]") {
		return errConfigSyntax
	}
	p.enter(header)
	return nil
}

func (p *parser) takeSubsection() (string, error) {
	if !p.skip(`"`) {
		return "", errConfigSyntax
	}
	var subsection []byte
	for !p.skip(`"`) {
		p.skip(`\`) // whatever follows stands for itself
		char := p.next()
		if char == '\n' {
			return "", errConfigSyntax
		}
		subsection = append(subsection, char)
	}
	return string(subsection), nil
}

// enter starts a section. Git joins header and key into one C string, so a NUL in
// a subsection ends the name: every key under [core "pager\0"] sets core.pager.
func (p *parser) enter(header string) {
	p.header = header
	p.template = setting{}
	header, _, p.fixedKey = strings.Cut(header, "\x00")
	if p.fixedKey {
		lastDot := strings.LastIndexByte(header, '.') // there is one before any subsection
		p.template.key = header[lastDot+1:]
		header = header[:lastDot]
	}
	p.template.section, p.template.subsection, p.template.hasSubsection = strings.Cut(header, ".")
}

func (p *parser) parseSetting() (err error) {
	s := p.template
	key := p.takeName("-")
	if !p.fixedKey {
		s.key = key
	}
	p.rest = strings.TrimLeft(p.rest, " \t")
	switch p.next() {
	case '\n':
	case '=':
		s.hasValue = true
		s.value, err = p.takeValue()
	default: // even a comment
		err = errConfigSyntax
	}
	p.settings = append(p.settings, s)
	return err
}

// takeValue reads to the end of the line. Blanks within the value are kept
// as they are; before 2.45, git made a space of each that was not quoted.
func (p *parser) takeValue() (string, error) {
	var value []byte
	end := 0 // of the value without its trailing blanks
	quoted := false
	for {
		char := p.next()
		switch {
		case char == '\n' && quoted:
			return "", errConfigSyntax
		case char == '\n':
			beforeNUL, _, _ := strings.Cut(string(value[:end]), "\x00")
			return beforeNUL, nil
		case startsComment(char) && !quoted:
			p.skipLine()
			continue
		case isBlank(char) && !quoted:
			if len(value) > 0 {
				value = append(value, char)
			}
			continue
		case char == '"':
			quoted = !quoted
		case char == '\\':
			meaning, known := valueEscapes[p.next()]
			if !known {
				return "", errConfigSyntax
			}
			value = append(value, meaning...)
		default:
			value = append(value, char)
		}
		end = len(value)
	}
}

// takeName takes letters, digits and the given punctuation, and returns them in lower case.
func (p *parser) takeName(punctuation string) string {
	const lettersAndDigits = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	after := strings.TrimLeft(p.rest, lettersAndDigits+punctuation)
	name := p.rest[:len(p.rest)-len(after)]
	p.rest = after
	return strings.ToLower(name)
}

// next takes one byte. The end of the text reads as the end of a line.
func (p *parser) next() byte {
	if p.rest == "" {
		return '\n'
	}
	char := p.rest[0]
	p.rest = p.rest[1:]
	return char
}

// skip takes prefix if it comes next.
func (p *parser) skip(prefix string) (found bool) {
	p.rest, found = strings.CutPrefix(p.rest, prefix)
	return found
}

// skipLine takes all that is left of a line but its end.
func (p *parser) skipLine() {
	line, _, _ := strings.Cut(p.rest, "\n")
	p.rest = p.rest[len(line):]
}

func isLetter(char byte) bool      { return 'a' <= char && char <= 'z' || 'A' <= char && char <= 'Z' }
func isBlank(char byte) bool       { return strings.IndexByte(configBlanks, char) >= 0 }
func startsComment(char byte) bool { return char == '#' || char == ';' }

// Get returns the last value that a file gives to a name such as "core.worktree", and whether it gives any.
// The name's section and key must be in lower case. A file that git would refuse has no values.
func Get(data []byte, name string) (value string, found bool) {
	settings, _ := parse(data)
	for _, s := range slices.Backward(settings) {
		if s.name() == name {
			return s.value, true
		}
	}
	return "", false
}

// HasPromisor reports whether a file names a remote that missing objects can be fetched from.
func HasPromisor(data []byte) bool {
	settings, _ := parse(data) // a file that can't be read promises nothing
	return slices.ContainsFunc(settings, func(s setting) bool {
		return s.section == "remote" && s.key == "promisor" || s.section == "extensions" && s.key == "partialclone"
	})
}

// RefStorage returns how a repository's refs are stored, and in which directory; "" if that is the git directory.
func RefStorage(data []byte) (format, dir string) {
	value, _ := Get(data, "extensions.refstorage")
	format, dir, _ = strings.Cut(value, "://")
	return cmp.Or(format, "files"), dir
}

// SubmodulePaths returns where a .gitmodules file says that the submodules are.
func SubmodulePaths(data []byte) (paths []string) {
	settings, _ := parse(data) // git knows of no submodule in a file that it refuses
	for _, s := range settings {
		if s.section == "submodule" && s.key == "path" {
			paths = append(paths, s.value)
		}
	}
	return paths
}

// NamedPaths returns the files and directories that a user's configuration has git read.
func NamedPaths(data []byte) (paths []string) {
	named := strings.Fields("core.excludesfile core.attributesfile core.hookspath commit.template init.templatedir")
	settings, _ := parse(data) // git refuses all of such a file
	for _, s := range settings {
		isInclude := strings.HasPrefix(s.name(), "include") && strings.HasSuffix(s.name(), ".path")
		if isInclude || slices.Contains(named, s.name()) {
			paths = append(paths, s.value)
		}
	}
	return paths
}
