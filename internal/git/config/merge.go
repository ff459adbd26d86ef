package config

import (
	"slices"
	"strings"
)

// configLine is a line of a configuration file: a section's header, a setting, or neither.
type configLine struct {
	section, key, text string
	header             bool
}

type configFile []configLine

// splitConfig reads files laid out as git writes them, one header or setting to a line.
// It fails on any line that could mean something else if it were moved.
func splitConfig(data []byte) (file configFile, ok bool) {
	section := ""
	for text := range strings.Lines(string(data)) {
		var parsed parser
		if err := parsed.parse(text); err != nil || parsed.fixedKey {
			return nil, false
		}
		line := configLine{text: strings.TrimSuffix(text, "\n") + "\n"}
		bare := strings.TrimSpace(text)
		switch {
		case parsed.header != "":
			if len(parsed.settings) > 0 || !strings.HasSuffix(bare, "]") {
				return nil, false
			}
			section = parsed.header
			line.header = true
		case len(parsed.settings) > 0:
			if section == "" || strings.HasSuffix(bare, `\`) {
				return nil, false
			}
			line.key = parsed.settings[0].key
		}
		line.section = section
		file = append(file, line)
	}
	return file, true
}

// settings returns the lines of each setting, by section and key.
func (f configFile) settings() map[[2]string]configFile {
	found := map[[2]string]configFile{}
	for _, line := range f {
		if name := [2]string{line.section, line.key}; line.key != "" {
			found[name] = append(found[name], line)
		}
	}
	return found
}

// MergeSettings makes in myText the changes that lead from baseText to theirText, setting by setting. ok is false if
// both sides changed the same setting, or a file is not laid out as git writes it.
func MergeSettings(baseText, myText, theirText []byte) (merged []byte, ok bool) {
	base, baseOK := splitConfig(baseText)
	file, mineOK := splitConfig(myText)
	theirs, theirsOK := splitConfig(theirText)
	if !baseOK || !mineOK || !theirsOK {
		return nil, false
	}
	was := base.settings()
	mine := file.settings()
	is := theirs.settings()
	done := map[[2]string]bool{}
	emptied := map[string]bool{}
	for _, line := range slices.Concat(theirs, base) {
		name := [2]string{line.section, line.key}
		if done[name] || slices.Equal(was[name], is[name]) || slices.Equal(mine[name], is[name]) {
			continue
		}
		if !slices.Equal(was[name], mine[name]) {
			return nil, false
		}
		done[name] = true
		emptied[line.section] = true
		file = file.set(line.section, line.key, is[name], theirs)
	}
	for _, line := range file {
		emptied[line.section] = emptied[line.section] && line.key == ""
	}
	for _, line := range file {
		if !line.header || !emptied[line.section] {
			merged = append(merged, line.text...)
		}
	}
	return merged, true
}

// set replaces a setting's lines. A section that is missing gets the header that it has in from.
func (f configFile) set(section, key string, lines, from configFile) configFile {
	f = slices.DeleteFunc(f, func(line configLine) bool { return line.section == section && line.key == key })
	for at, line := range slices.Backward(f) {
		if line.section == section && (line.header || line.key != "") {
			return slices.Insert(f, at+1, lines...)
		}
	}
	at := slices.IndexFunc(from, func(line configLine) bool { return line.section == section })
	if at >= 0 && from[at].header {
		f = append(f, from[at])
	}
	return append(f, lines...)
}
