package agent

import (
	"encoding/json"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// mostLogs bounds the conversations that a run can resume, since each is a mount of its own.
const mostLogs = 200

// LogsAbout returns the latest conversations beneath a directory that began in a project. Codex names its files by
// date, and has the directory that a conversation began in early in its first line.
func LogsAbout(dir, project string) (logs []string) {
	var all []string
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && strings.HasSuffix(path, ".jsonl") {
			all = append(all, path)
		}
		return nil // the agent can't resume what can't be listed either
	})
	began := regexp.MustCompile(`"cwd": ?("(?:[^"\\]|\\.)*")`)
	for _, path := range slices.Backward(all) {
		var place string
		if match := began.FindSubmatch(startOf(path)); match != nil && json.Unmarshal(match[1], &place) == nil {
			if strings.HasPrefix(filepath.Clean(place)+"/", project+"/") && len(logs) < mostLogs {
				logs = append(logs, path)
			}
		}
	}
	return logs
}

func startOf(path string) []byte {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, 8<<10)) // then it is about no project
	return start
}
