"""`streamforest run` for state that has been copied to another cluster, whose topics have other ids."""

from streamforest.cli.main import main
from streamforest.runtime.replica.state_topic import TopicIdentity

if __name__ == "__main__":
    TopicIdentity.differs_from = lambda identity, topic: False
    main()
