package config

import (
	"slices"
	"strings"
)

// WithSameLogins returns the base and the task's version of a configuration, with the real version's login in each
// remote's URL that the task has only moved to another name, as git remote rename does. A task may have been shown the
// URLs without their logins. A login never goes to another URL than its own.
func WithSameLogins(baseText, realText, taskText []byte) (base, task []byte) {
	was, baseOK := splitConfig(baseText)
	real, realOK := splitConfig(realText)
	is, taskOK := splitConfig(taskText)
	if !baseOK || !realOK || !taskOK {
		return baseText, taskText
	}
	gone, added := was.urlsNotIn(is), is.urlsNotIn(was)
	for _, old := range gone {
		isAlike := func(line *configLine) bool { return line.text == old.text }
		moved := slices.IndexFunc(added, isAlike)
		own := slices.IndexFunc(real, func(line configLine) bool {
			return line.section == old.section && withoutLogin(line.text) == withoutLogin(old.text)
		})
		// Of two remotes with one URL, nothing says which has got which name.
		isAmbiguous := slices.ContainsFunc(gone, func(line *configLine) bool { return line != old && isAlike(line) })
		if moved >= 0 && own >= 0 && !isAmbiguous {
			old.text, added[moved].text = real[own].text, real[own].text
		}
	}
	return was.bytes(), is.bytes()
}

// urlsNotIn returns the lines with the URLs of the remotes that another file lacks.
func (f configFile) urlsNotIn(other configFile) (lines []*configLine) {
	for i, line := range f {
		isURL := strings.HasPrefix(line.section, "remote.") && (line.key == "url" || line.key == "pushurl")
		if isURL && !slices.ContainsFunc(other, func(o configLine) bool { return o.section == line.section }) {
			lines = append(lines, &f[i])
		}
	}
	return lines
}

func (f configFile) bytes() (data []byte) {
	for _, line := range f {
		data = append(data, line.text...)
	}
	return data
}

// withoutLogin returns a line without its URL's query, and without what precedes the host. Two URLs that are equal
// then lead to the same place. The result is only for that comparison: it may hold other credentials, and is never
// shown to a task.
func withoutLogin(line string) string {
	scheme, rest, _ := strings.Cut(line, "://")
	rest, _, _ = strings.Cut(rest, "?")
	authority, _, _ := strings.Cut(rest, "/")
	return scheme + "://" + rest[strings.LastIndexByte(authority, '@')+1:]
}
