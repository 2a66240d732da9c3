package hookclient

import (
	"encoding/json"
	"strings"
)

// The commands of GitHub's container hook protocol.
const (
	PrepareJob       = "prepare_job"
	RunScriptStep    = "run_script_step"
	RunContainerStep = "run_container_step"
	CleanupJob       = "cleanup_job"
)

// Request is the one line that a hook reads.
type Request struct {
	Command      string          `json:"command"`
	ResponseFile string          `json:"responseFile"`
	Args         Args            `json:"args"`
	State        json.RawMessage `json:"state"`
}

// Args has Job and Services for PrepareJob. For a step it has some fields of a Container, which JSON puts at its top level.
type Args struct {
	*Container
	Job      *Container  `json:"container,omitempty"`
	Services []Container `json:"services,omitempty"`
}

// Container describes the job's container, a service or a step.
type Container struct {
	ContextName string `json:"contextName,omitempty"`
	Image       string `json:"image,omitempty"`
	Dockerfile  string `json:"dockerfile,omitempty"`
	EntryPoint  string `json:"entryPoint,omitempty"`
	// EntryPointArgs are one command line, cut at each space whatever its quotes.
	EntryPointArgs   []string          `json:"entryPointArgs"`
	WorkingDirectory string            `json:"workingDirectory,omitempty"`
	CreateOptions    string            `json:"createOptions,omitempty"`
	Env              map[string]string `json:"environmentVariables"`
	PrependPath      []string          `json:"prependPath,omitempty"`
	Ports            []string          `json:"portMappings,omitempty"`
	Registry         *Registry         `json:"registry,omitempty"`
	SystemMounts     []Mount           `json:"systemMountVolumes"`
	UserMounts       []Mount           `json:"userMountVolumes"`
}

// Registry is a login.
type Registry struct {
	Username string `json:"username"`
	Password string `json:"password"`
	Server   string `json:"serverUrl,omitempty"`
}

// Mount is a folder or a volume.
type Mount struct {
	Source   string `json:"sourceVolumePath"`
	Target   string `json:"targetVolumePath"`
	ReadOnly bool   `json:"readOnly"`
}

// Response is what a hook leaves in the response file. Services are in the order of the request's.
type Response struct {
	State   json.RawMessage `json:"state,omitempty"`
	Context struct {
		Container *Running  `json:"container,omitempty"`
		Services  []Running `json:"services,omitempty"`
	} `json:"context"`
	IsAlpine bool `json:"isAlpine"`
}

// Running is a container as the job context shows it.
type Running struct {
	ID      string `json:"id"`
	Network string `json:"network"`
	// Ports has numbers from some hooks, and text from others.
	Ports map[string]Port `json:"ports"`
}

// Port is a port's number. It is read from a number or from text, and written as text.
type Port string

// UnmarshalJSON implements json.Unmarshaler.
func (p *Port) UnmarshalJSON(data []byte) error {
	*p = Port(strings.Trim(string(data), `"`))
	return nil
}
