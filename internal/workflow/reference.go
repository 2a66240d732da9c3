package workflow

import (
	"fmt"
	"path"
	"strings"
)

// Place says where the target of a `uses` lives.
type Place uint8

// The places.
const (
	// InWorkspace is a step's `./path`.
	InWorkspace Place = iota
	// InSameRepository is `$/path`, or a job's `./path`: the repository and commit of the file that says so.
	InSameRepository
	// InRepository is `owner/repo[/path]@ref`.
	InRepository
	// InImage is `docker://image`.
	InImage
)

// Reference is a parsed `uses`.
type Reference struct {
	Place Place
	// Repository is "owner/repo", and Ref is a branch, a tag or a commit. They are set only for the place InRepository.
	Repository, Ref string
	// Path is slash-separated and relative. For the place InImage, it is the image.
	Path string
}

// ParseReference reads a step's `uses`.
func ParseReference(text string) (Reference, error) {
	if image, ok := strings.CutPrefix(text, "docker://"); ok {
		return Reference{Place: InImage, Path: image}, nil
	}
	slashed := strings.ReplaceAll(text, `\`, "/")
	if rest, ok := strings.CutPrefix(slashed, "./"); ok {
		return Reference{Place: InWorkspace, Path: cleanPath(rest)}, nil
	}

	var r Reference
	if rest, ok := strings.CutPrefix(slashed, "$/"); ok {
		if strings.Contains(rest, "@") {
			return r, fmt.Errorf("A $/ reference takes no @ref. Actual '%s'", text)
		}
		r = Reference{Place: InSameRepository, Path: cleanPath(rest)}
	} else {
		name, ref, _ := strings.Cut(slashed, "@")
		segments := strings.FieldsFunc(name, func(c rune) bool { return c == '/' })
		if len(segments) < 2 || ref == "" || strings.Contains(ref, "@") {
			return r, fmt.Errorf("Expected format {org}/{repo}[/path]@ref. Actual '%s'", text)
		}
		r = Reference{
			Place:      InRepository,
			Repository: segments[0] + "/" + segments[1],
			Ref:        ref,
			Path:       cleanPath(path.Join(segments[2:]...)),
		}
	}
	if r.Path == ".." || strings.HasPrefix(r.Path, "../") {
		return r, fmt.Errorf("The path in '%s' leaves its repository", text)
	}
	return r, nil
}

func cleanPath(p string) string {
	p = path.Clean(strings.TrimLeft(p, "/"))
	if p == "." {
		return ""
	}
	return p
}

// From resolves a reference to the same repository against the file that holds it.
func (r Reference) From(holder Reference) Reference {
	if r.Place == InSameRepository && holder.Place == InRepository {
		holder.Path = r.Path
		return holder
	}
	return r
}

func (r Reference) String() string {
	switch r.Place {
	case InWorkspace:
		return "./" + r.Path
	case InSameRepository:
		return "$/" + r.Path
	case InImage:
		return "docker://" + r.Path
	default:
		return strings.TrimSuffix(r.Repository+"/"+r.Path, "/") + "@" + r.Ref
	}
}

// FileName is how messages name the workflow file that r points at.
func (r Reference) FileName() string {
	if r.Place == InRepository {
		return r.String()
	}
	return r.Path
}
