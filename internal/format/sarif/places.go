package sarif

import (
	"net/url"
	"path"
	"strings"
)

type physicalLocation struct {
	ArtifactLocation artifactLocation
	Region           struct{ StartLine, EndLine int }
}

type artifactLocation struct {
	URI, URIBaseID string
	Index          *int
}

func (r run) places(found result) (places []Place) {
	for _, location := range found.Locations {
		file, lines := location.PhysicalLocation.ArtifactLocation, location.PhysicalLocation.Region
		if file.URI == "" && isIndex(file.Index, len(r.Artifacts)) {
			file = r.Artifacts[*file.Index].Location
		}
		if path.Clean(file.URI) != "." {
			places = append(places, Place{r.pathOf(file), lines.StartLine, max(lines.StartLine, lines.EndLine)})
		}
	}
	return places
}

func (r run) pathOf(file artifactLocation) string {
	const mostBases = 16 // they may form a loop
	whole := uriPath(file.URI)
	for n := 0; n < mostBases && file.URIBaseID != "" && !path.IsAbs(whole); n++ {
		file = r.OriginalURIBaseIDs[file.URIBaseID]
		whole = path.Join(uriPath(file.URI), whole)
	}
	return path.Clean(whole)
}

func uriPath(uri string) string {
	for _, prefix := range []string{"file://localhost", "file://", "file:"} {
		uri = strings.TrimPrefix(uri, prefix)
	}
	if decoded, err := url.PathUnescape(uri); err == nil {
		return decoded
	}
	return uri
}
