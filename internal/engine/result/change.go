package result

import "fmt"

// ChangeKind says what sort of thing has changed.
type ChangeKind string

// These are the things that logs show of a job's surroundings.
const (
	ChangePackage ChangeKind = "package"
	ChangeImage   ChangeKind = "image"
	ChangeRunner  ChangeKind = "runner"
)

// Change is a difference between a job's last pass and its failure. Its JSON is stable.
type Change struct {
	Kind ChangeKind `json:"kind"`
	Name string     `json:"name"`
	// Before is empty for something that is new.
	Before string `json:"before,omitempty"`
	After  string `json:"after"`
}

// String says the change in a few words.
func (c Change) String() string {
	if c.Before == "" {
		return fmt.Sprintf("%s %s is new", c.Name, c.After)
	}
	return fmt.Sprintf("%s was %s, and is now %s", c.Name, c.Before, c.After)
}
